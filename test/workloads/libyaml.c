#include "include/yaml.h"
#include "text.h"
int main(void) {
  size_t room = 16 << 20, size = 0, written;
  char *words = make_text(2 << 20), *text = malloc(room), *out = malloc(room);
  for (int i = 0; i < 20000; i++)
    size += sprintf(text + size, "- id: %d\n  name: \"%.24s\"\n  tags: [%d, true]\n  note: |\n    x%.60s\n", i, words + 90 * i, i * 7, words + 90 * i + 24);
  for (int i = 0; i < 8; i++) {
    yaml_parser_t parser; yaml_emitter_t emitter; yaml_document_t document;
    yaml_parser_initialize(&parser); yaml_emitter_initialize(&emitter);
    yaml_parser_set_input_string(&parser, (unsigned char *)text, size);
    yaml_emitter_set_output_string(&emitter, (unsigned char *)out, room, &written);
    if (!yaml_parser_load(&parser, &document) || !yaml_emitter_dump(&emitter, &document)) return 1;
    yaml_parser_delete(&parser); yaml_emitter_delete(&emitter);
    printf("%zu\n", written);
  }
  free(words); free(text); free(out);
  return 0;
}
