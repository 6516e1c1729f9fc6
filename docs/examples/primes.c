/* Counts primes in two ways, one of them slow. The profile says which. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define LIMIT 8000000U

static bool is_prime(unsigned number)
{
	for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return true;
}

__attribute__((noinline)) static unsigned count_by_division(void)
{
	unsigned count = 0;

	for (unsigned number = 2; number < LIMIT; number++)
		count += is_prime(number);
	return count;
}

__attribute__((noinline)) static unsigned count_by_sieve(void)
{
	bool *composite = calloc(LIMIT, sizeof *composite);
	unsigned count = 0;

	if (!composite)
		abort();
	for (unsigned number = 2; number < LIMIT; number++) {
		if (composite[number])
			continue;
		count++;
		for (unsigned multiple = 2 * number; multiple < LIMIT; multiple += number)
			composite[multiple] = true;
	}
	free(composite);
	return count;
}

int main(void)
{
	printf("%u primes below %u, by division\n", count_by_division(), LIMIT);
	printf("%u primes below %u, by sieve\n", count_by_sieve(), LIMIT);
	return 0;
}
