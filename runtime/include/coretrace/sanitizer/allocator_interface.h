/* The sanitizers' view of the heap, for a clang that came without its own headers. */
#ifndef SANITIZER_ALLOCATOR_INTERFACE_H
#define SANITIZER_ALLOCATOR_INTERFACE_H

#include <sanitizer/common_interface_defs.h>

#ifdef __cplusplus
extern "C" {
#endif

int __sanitizer_get_ownership(const volatile void *);
const void *__sanitizer_get_allocated_begin(const void *);
size_t __sanitizer_get_allocated_size(const volatile void *);
size_t __sanitizer_get_current_allocated_bytes(void);
size_t __sanitizer_get_heap_size(void);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));
void __sanitizer_purge_allocator(void);

#ifdef __cplusplus
}
#endif

#endif
