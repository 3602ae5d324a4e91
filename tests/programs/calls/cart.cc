/* Overloads, a template, and an exception that passes through two traced functions. */
#include <cstdio>
#include <stdexcept>

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif

namespace shop
{

struct Cart {
	volatile long total = 0;

	WHOLE void add(int price);
	WHOLE void add(int price, const char *name);
};

void Cart::add(int price)
{
	if (price < 0)
		throw std::invalid_argument("price");
	total = total + price;
}

void Cart::add(int price, const char *name)
{
	add(price);
	total = total + (*name == 't');
}

/* gcc moves the handler, and a return of its own, to a cold part. */
WHOLE int checkout(Cart &cart, int price)
{
	try {
		cart.add(price, "tea");
	} catch (const std::exception &) {
		return 1;
	}
	return 0;
}

template <typename Number> WHOLE Number twice(Number number)
{
	return number * 2;
}

template long twice(long number);

} // namespace shop

int main()
{
	shop::Cart cart;
	int caught = shop::checkout(cart, 5);

	caught += shop::checkout(cart, -1);
	std::printf("caught %d, total %ld\n", caught, shop::twice<long>(cart.total));
	return 0;
}
