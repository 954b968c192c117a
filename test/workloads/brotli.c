#include "brotli/decode.h"
#include "brotli/encode.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
int main(void) {
  size_t size = 12 << 20, packed_size = size, back_size = size;
  uint8_t *text = (uint8_t *)make_text(size), *packed = malloc(size), *back = malloc(size);
  BrotliEncoderCompress(6, 22, BROTLI_MODE_GENERIC, size, text, &packed_size, packed);
  for (int i = 0; i < 5; i++) BrotliDecoderDecompress(packed_size, packed, &back_size, back);
  printf("%zu %d\n", packed_size, memcmp(text, back, size));
  free(text); free(packed); free(back);
  return 0;
}
