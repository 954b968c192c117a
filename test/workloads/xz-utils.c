#include "lzma.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
int main(void) {
  size_t size = 3 << 20, packed_size = 0;
  uint8_t *text = (uint8_t *)make_text(size), *packed = malloc(size), *back = malloc(size);
  if (lzma_easy_buffer_encode(4, LZMA_CHECK_CRC32, 0, text, size, packed, &packed_size, size)) return 1;
  for (int i = 0; i < 5; i++) {
    uint64_t limit = UINT64_MAX;
    size_t read = 0, written = 0;
    if (lzma_stream_buffer_decode(&limit, 0, 0, packed, &read, packed_size, back, &written, size)) return 1;
  }
  printf("%zu %d\n", packed_size, memcmp(text, back, size));
  free(text); free(packed); free(back);
  return 0;
}
