#include <stdio.h>

struct value { int tag; union { long number; const char *text; } as; };

int main(int count, char **words)
{
    struct value last = {1, {.text = words[count - 1]}};
    if (last.tag == 1) return puts(last.as.text) < 0;
    return printf("%ld\n", last.as.number) < 0;
}
