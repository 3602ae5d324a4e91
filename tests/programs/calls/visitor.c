/* A library with no probes of its own. */
long visit(long (*callback)(long number), long number);

long visit(long (*callback)(long number), long number)
{
	return callback(number) * 2; /* calls back */
}
