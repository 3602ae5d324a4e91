/* A later version of plugin.c, which has other code where that one has its sites. */
#include <tracenote.h>

int plugin_work(int value);

int plugin_work(int value)
{
	volatile long sum = 0;

	__asm__ __volatile__(".rept 64\nnop\n.endr");
	for (int i = 0; i < value; i++)
		sum += 0x1122334455667788 / (i + 1);
	if (!TN_ENABLED(plugin, work))
		return 0;
	if (sum)
		TN_EVENT(plugin, work, "new work %d", value);
	return 1;
}
