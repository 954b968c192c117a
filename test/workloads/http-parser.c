#include "http_parser.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
/* Like a server, it keeps each part of a request until that has ended. */
static char *parts[32];
static size_t count, total;
static int keep(http_parser *parser, const char *at, size_t size) { return !(parts[count++] = strndup(at, size)); }
static int end(http_parser *parser) {
  while (count) total += strlen(parts[--count]), free(parts[count]);
  return 0;
}
int main(void) {
  char *words = make_text(1 << 20), *text = malloc(8 << 20);
  size_t size = 0;
  for (int i = 0; i < 10000; i++)
    size += sprintf(text + size, "POST /shop/items/%d?page=%d HTTP/1.1\r\nHost: shop.example\r\nAccept: text/html, */*;q=0.8\r\n"
                    "User-Agent: %.60s\r\nCookie: session=%.32s\r\nContent-Length: 100\r\n\r\n%.100s",
                    i * 7, i % 9, words + 100 * i, words + 100 * i + 60, words + 100 * i);
  http_parser_settings settings = {.on_url = keep, .on_header_field = keep, .on_header_value = keep, .on_body = keep, .on_message_complete = end};
  for (int i = 0; i < 150; i++) {
    http_parser parser;
    http_parser_init(&parser, HTTP_REQUEST);
    if (http_parser_execute(&parser, &settings, text, size) != size) return 1;
  }
  printf("%zu\n", total);
  free(words); free(text);
  return 0;
}
