/* The few primitives that let a header compile both for BPF and natively. */
#pragma once

#define INLINE static inline __attribute__((always_inline, unused))

#define UNUSED __attribute__((unused))

/* The verifier checks such a function once, by itself, and not once for each way to reach it.
 * In return it must return an int and test each pointer that it is given. */
#ifdef __bpf__
#define FUNCTION __attribute__((noinline)) int
#else
#define FUNCTION static UNUSED int
#endif

/* Linux 6.1 rejects some shapes that clang gives to loops, so short ones are written out. */
#ifdef __bpf__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

/* Whether packets come from a capture, which may have missed some, or go round in a loop. */
#ifdef __bpf__
#define REPLAYING false
#endif

#define LESSER(a, b) ((a) < (b) ? (a) : (b))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* One whole access to a word that another CPU, or the daemon, also uses. */
#define LOAD(word) (*(const volatile __typeof__(word) *)&(word))
#define STORE(word, value) (*(volatile __typeof__(word) *)&(word) = (value))

#define ADD(word, amount) __sync_fetch_and_add(&(word), (amount))
#define SWAP_IF(word, old, new) __sync_bool_compare_and_swap(&(word), (old), (new))

/* Hides a value's history from the compiler, so that a bound which the verifier needs stays. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

/* Makes the compiler read memory afresh. Linux 6.1 checks what follows once for each set of
 * constants that registers may hold, and knows nothing of what memory holds. */
#define FORGET() __asm__ volatile("" ::: "memory")

#define MS_NS 1000000ULL
#define SECOND_NS 1000000000ULL
