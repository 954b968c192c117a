#include "jansson.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
int main(void) {
  char *words = make_text(1 << 20);
  json_t *list = json_array();
  for (int i = 0; i < 20000; i++)
    json_array_append_new(list, json_pack("{s:i, s:s#, s:[i,b,f]}", "id", i, "name", words + 40 * i, 24, "tags", i * 7, i & 1, i / 4.0));
  for (int i = 0; i < 12; i++) {
    char *text = json_dumps(list, JSON_SORT_KEYS);
    json_t *again = json_loads(text, 0, 0);
    printf("%zu %d\n", strlen(text), json_equal(list, again));
    json_decref(again); free(text);
  }
  json_decref(list); free(words);
  return 0;
}
