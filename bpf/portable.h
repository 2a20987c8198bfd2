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

/* Clears a lock's word after all that came before. x86 keeps stores in order by itself. */
#ifdef MACHINE_x86_64
#define RELEASE(word) (({ FORGET(); }), STORE(word, 0))
#else
#define RELEASE(word) __sync_lock_test_and_set(&(word), 0)
#endif

/* Hides a value's history from the compiler, so that a bound which the verifier needs stays. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

/* The same as an expression, which the compiler may still share or leave out. */
#define HIDDEN(value) \
	({ \
		__typeof__(value) hidden = (value); \
		__asm__("" : "+r"(hidden)); \
		hidden; \
	})

/* Keeps the compiler from merging an expression with its twin in another branch. */
#define APART(expression) \
	({ \
		__asm__ volatile(""); \
		__typeof__(expression) apart = (expression); \
		__asm__ volatile(""); \
		apart; \
	})

/* An index that is known to be below `size`, a power of two, in a form that shows the verifier so.
 */
#define INDEX(index, size) (HIDDEN((__u64)(index)) % (size))

/* Makes the compiler read memory afresh. Linux 6.1 checks what follows once for each set of
 * constants that registers may hold, and knows nothing of what memory holds. */
#define FORGET() __asm__ volatile("" ::: "memory")

/* In whole words. Left to itself, clang stores small pieces around the fields that are set next. */
#define ZERO(record) \
	({ \
		__builtin_memset(record, 0, sizeof(*(record))); \
		FORGET(); \
	})

#define MS_NS 1000000ULL
#define SECOND_NS 1000000000ULL
