/*
 * Tracepoints that are registered at run time, and switched on by the program itself.
 *
 *	sudo build/tracenote run -X none build/examples/hello
 */
#include <stdio.h>
#include <string.h>
#include <tracenote/runtime.h>

int main(void)
{
	static const char *const templates[] = {
		TN_TEMPLATE_ENTRY "Entering %s",
		TN_TEMPLATE_EXIT "Exiting %s",
		TN_TEMPLATE_EVENT "Event id %d, text = %s",
	};
	const int handle = tn_register("HelloWorld", templates, 3);
	const int result = handle < 0 ? handle : tn_set("print=HelloWorld.2");

	if (result < 0)
		fprintf(stderr, "hello: not tracing: %s\n", strerror(-result));
	tn_trace(handle, 0, "sayHello");
	tn_trace(handle, 2, 1, "Hello");
	tn_trace(handle, 1, "sayHello");
	return result < 0;
}
