/* A trie of bit strings, for the maps that are searched by key or by longest prefix. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* An empty trie is NULL. */
struct trie;

/* The value of the longest entry that the first `bits` of `key` begin with, or NULL. */
void *trie_match(struct trie *trie, const uint8_t *key, uint32_t bits);
/* The value of exactly that entry, which starts as zeros if it is new. */
void *trie_insert(struct trie **trie, const uint8_t *key, uint32_t bits, size_t value_size);
void trie_remove(struct trie **trie, const uint8_t *key, uint32_t bits);
void trie_free(struct trie *trie);
