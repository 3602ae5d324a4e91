/* Control requests and replies. */
#include "control/message.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct control_reply reply = { 0 };
	struct control_request request;
	struct buffer again = { 0 };
	struct error error;

	if (control_request_decode(cursor_over(data, size), &request, &error) == 0)
		control_request_encode(&request, &again);
	control_reply_decode(cursor_over(data, size), &reply);
	control_reply_free(&reply);
	buffer_free(&again);
	return 0;
}
