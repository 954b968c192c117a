#include "zstd.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
int main(void) {
  size_t size = 16 << 20;
  char *text = make_text(size), *packed = malloc(size), *back = malloc(size);
  for (int level = 1; level <= 7; level += 2) {
    size_t packed_size = ZSTD_compress(packed, size, text, size, level);
    for (int i = 0; i < 3; i++)
      if (ZSTD_decompress(back, size, packed, packed_size) != size) return 1;
    printf("%zu %d\n", packed_size, memcmp(text, back, size));
  }
  free(text); free(packed); free(back);
  return 0;
}
