/* What a program may tell the CoreTrace runtime. In a build without instrumentation every call does nothing. */
#ifndef CORETRACE_H
#define CORETRACE_H

#include <stddef.h>

#ifdef __CORETRACE__

#ifdef __cplusplus
extern "C" {
#endif

/* Makes any access to the range a fault, as for the free part of an arena. Memory is tracked in aligned runs of 8
   bytes, of which only an end can be poisoned, so some bytes at the end of an unaligned range may stay valid. */
void coretrace_poison(const volatile void *start, size_t size);

/* Makes the range valid again, with up to 7 bytes before it. */
void coretrace_unpoison(const volatile void *start, size_t size);

/* The first byte of the range that may not be accessed, or null. */
void *coretrace_first_invalid(const volatile void *start, size_t size);

/* Says that a heap block, and all that it points to, is not a leak. */
void coretrace_keep(const void *block);

/* Reports the leaks so far, and returns whether there were any. None is reported twice. */
int coretrace_check_leaks(void);

#ifdef __cplusplus
}
#endif

/* Leaves a function's own accesses unchecked. */
#define CORETRACE_UNCHECKED __attribute__((disable_sanitizer_instrumentation, noinline))

#else

#define coretrace_poison(start, size) ((void)(start), (void)(size))
#define coretrace_unpoison(start, size) ((void)(start), (void)(size))
#define coretrace_first_invalid(start, size) ((void)(start), (void)(size), (void *)0)
/* The empty assembly makes no code. It lets the block escape, so that a static analysis sees no leak either. */
static __inline__ void coretrace_keep(const void *block) { __asm__("" : : "r"(block)); }
static __inline__ int coretrace_check_leaks(void) { return 0; }
#define CORETRACE_UNCHECKED

#endif

#endif
