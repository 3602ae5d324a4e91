/* <tracenote/reader.h>'s way to make a profile: from all the records of a reader. */
#include "analysis/arrange.h"
#include "spans/pairing.h"
#include "trace/merge.h"

int tn_profile_build(struct tn_reader *reader, enum tn_aggregation level, enum tn_measure measure,
		     struct tn_profile **profile)
{
	struct pairing *pairing;

	*profile = NULL;
	if (!profile_level_name(level) ||
	    (measure != TN_MEASURE_TIME && measure != TN_MEASURE_ALLOCATIONS))
		return error_set(
			reader_failure(), -EINVAL,
			"the aggregation or the measure is not known; use a TN_BY_ and a TN_MEASURE_ value");
	*profile = profile_new(level);
	pairing = pairing_new(&(*profile)->sink);
	for (const struct tn_record *record; (record = tn_reader_next(reader));)
		pairing_take(pairing, record->source, record->record, CHOSEN);
	pairing_finish(pairing, UINT64_MAX);
	profile_arrange(*profile, measure);
	return 0;
}
