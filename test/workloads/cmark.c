#include "cmark.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
int main(void) {
  static const char *const marks[] = {"\n\n# ", " *", "* ", "\n- ", " [", "](a) ", " `", "` ", "\n\n> ", "\n\n", " **", "** "};
  unsigned size = 1 << 20, length = 0, total = 0;
  char *words = make_text(size), *text = malloc(2 * size);
  for (unsigned i = 0, spaces = 0; i < size; i++) {
    if (words[i] == ' ' && ++spaces % 4 == 0) length += sprintf(text + length, "%s", marks[spaces / 4 % 12]);
    else text[length++] = words[i];
  }
  for (int i = 0; i < 25; i++) {
    char *html = cmark_markdown_to_html(text, length, CMARK_OPT_SMART);
    total += strlen(html);
    free(html);
  }
  printf("%u\n", total);
  free(words); free(text);
  return 0;
}
