#include <stdlib.h>

int main(void)
{
    enum { LIMIT = 500000 };
    char *crossed = calloc(LIMIT, 1);
    int primes = 0;
    for (int number = 2; number < LIMIT; number++) {
        if (crossed[number]) continue;
        primes++;
        for (int multiple = 2 * number; multiple < LIMIT; multiple += number) crossed[multiple] = 1;
    }
    free(crossed);
    return primes != 41538;
}
