/* Included by both halves of the program, so that its sites are in two translation units. */
#include <tracenote.h>

#ifdef __cplusplus
#define SHARED_INLINE inline
extern "C" {
#else
#define SHARED_INLINE static inline
#endif

void other_half(int value);
void twin_left(int value);
void twin_right(int value);

#ifdef __cplusplus
}
#endif

SHARED_INLINE void in_header(int value)
{
	TN_EVENT(matrix, inlined, "inlined %d", value);
}
