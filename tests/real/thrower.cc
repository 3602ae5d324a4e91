/* Throws and catches exceptions of several types. */
#include <stdexcept>
#include <vector>

namespace shop
{
template <typename Item> struct sold_out {
};
} // namespace shop

namespace
{
struct local {
};
} // namespace

template <typename Exception> static void throw_and_catch(const Exception &exception)
{
	try {
		throw exception;
	} catch (...) {
	}
}

int main(int argument_count, char **)
{
	throw_and_catch(7);
	throw_and_catch(shop::sold_out<unsigned long>());
	throw_and_catch(local());
	try {
		try {
			return std::vector<int>().at(argument_count);
		} catch (const std::exception &) {
			throw;
		}
	} catch (const std::logic_error &) {
		return 0;
	}
}
