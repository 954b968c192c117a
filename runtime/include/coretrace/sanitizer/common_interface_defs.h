/* What all the sanitizers offer, for a clang that came without its own headers. */
#ifndef SANITIZER_COMMON_INTERFACE_DEFS_H
#define SANITIZER_COMMON_INTERFACE_DEFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void __sanitizer_annotate_contiguous_container(const void *, const void *, const void *, const void *);
int __sanitizer_verify_contiguous_container(const void *, const void *, const void *);
void __sanitizer_print_stack_trace(void);
void __sanitizer_set_death_callback(void (*)(void));
void __sanitizer_set_report_path(const char *);
void __sanitizer_set_report_fd(void *);
void __sanitizer_report_error_summary(const char *);
void __sanitizer_symbolize_pc(void *, const char *, char *, size_t);
void __sanitizer_start_switch_fiber(void **, const void *, size_t);
void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);
uint16_t __sanitizer_unaligned_load16(const void *);
uint32_t __sanitizer_unaligned_load32(const void *);
uint64_t __sanitizer_unaligned_load64(const void *);
void __sanitizer_unaligned_store16(void *, uint16_t);
void __sanitizer_unaligned_store32(void *, uint32_t);
void __sanitizer_unaligned_store64(void *, uint64_t);

#ifdef __cplusplus
}
#endif

#endif
