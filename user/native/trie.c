/* A trie of bit strings. Only entries and forks have nodes, as in the kernel's. */
#include "native/trie.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

struct trie {
	struct trie *children[2];
	void *value; /* NULL at a mere fork */
	uint32_t bits;
	uint8_t key[];
};

static int bit_at(const uint8_t *key, uint32_t at)
{
	return key[at / CHAR_BIT] >> (CHAR_BIT - 1 - at % CHAR_BIT) & 1;
}

static uint32_t shared_bits(const struct trie *node, const uint8_t *key, uint32_t bits)
{
	uint32_t most = MIN(node->bits, bits);

	for (uint32_t at = 0; at < most; at += CHAR_BIT) {
		uint32_t differing = node->key[at / CHAR_BIT] ^ key[at / CHAR_BIT];

		if (differing)
			return MIN(most, at + __builtin_clz(differing << 24));
	}
	return most;
}

void *trie_match(struct trie *trie, const uint8_t *key, uint32_t bits)
{
	void *found = NULL;

	/* A wrong turn at a fork shows at the next entry. */
	for (; trie && trie->bits <= bits; trie = trie->children[bit_at(key, trie->bits)]) {
		if (trie->value && shared_bits(trie, key, bits) < trie->bits)
			break;
		found = trie->value ?: found;
		if (trie->bits == bits)
			break;
	}
	return found;
}

static struct trie *node_new(const uint8_t *key, uint32_t bits)
{
	struct trie *node = must(calloc(1, sizeof(*node) + howmany(bits, CHAR_BIT)));

	node->bits = bits;
	memcpy(node->key, key, howmany(bits, CHAR_BIT));
	return node;
}

void *trie_insert(struct trie **trie, const uint8_t *key, uint32_t bits, size_t value_size)
{
	for (;; trie = &(*trie)->children[bit_at(key, (*trie)->bits)]) {
		struct trie *old = *trie;
		uint32_t shared = old ? shared_bits(old, key, bits) : bits;

		if (!old || shared < old->bits)
			*trie = node_new(key, shared);
		if (old && shared < old->bits)
			(*trie)->children[bit_at(old->key, shared)] = old;
		if (shared == bits)
			break;
	}
	if (!(*trie)->value)
		(*trie)->value = must(calloc(1, value_size));
	return (*trie)->value;
}

void trie_remove(struct trie **trie, const uint8_t *key, uint32_t bits)
{
	struct trie *node = *trie;

	if (!node || shared_bits(node, key, bits) < node->bits)
		return;
	if (node->bits < bits) {
		trie_remove(&node->children[bit_at(key, node->bits)], key, bits);
	} else {
		free(node->value);
		node->value = NULL;
	}
	if (!node->value && !(node->children[0] && node->children[1])) {
		*trie = node->children[0] ?: node->children[1];
		free(node);
	}
}

void trie_free(struct trie *trie)
{
	if (!trie)
		return;
	trie_free(trie->children[0]);
	trie_free(trie->children[1]);
	free(trie->value);
	free(trie);
}
