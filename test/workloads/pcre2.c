#include "pcre2.h"
#include "text.h"
#include <stdio.h>
int main(void) {
  static const char *const patterns[] = {"\\b(\\w+) \\1\\b", "[a-f]+ [g-p]+ (?:q|r|s)\\w*", "(?i)(\\w)(\\w)\\w?\\2\\1", "\\b\\w{6}(?= a)"};
  size_t size = 6 << 20, offset;
  PCRE2_UCHAR *text = (PCRE2_UCHAR *)make_text(size);
  for (int i = 0, error; i < 4; i++) {
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, 0, &error, &offset, 0);
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, 0);
    unsigned count = 0;
    for (offset = 0; pcre2_match(code, text, size, offset, 0, match, 0) > 0; count++)
      offset = pcre2_get_ovector_pointer(match)[1];
    printf("%u\n", count);
    pcre2_match_data_free(match); pcre2_code_free(code);
  }
  free(text);
  return 0;
}
