#include "spans/table.h"

#include <utlist.h>

struct active_process {
	uint32_t pid;
	struct span_node *nodes;
	UT_hash_handle hh;
};

struct span_node *span_table_search(struct span_table *table, const struct span_key *key)
{
	HASH_FIND(hh, table->nodes, key, sizeof(*key), table->recent);
	return table->recent;
}

void span_table_add(struct span_table *table, struct span_node *node)
{
	HASH_ADD(hh, table->nodes, key, sizeof(node->key), node);
	vector_reach(&table->processes, node->key.thread.source);
	table->recent = node;
}

void span_table_remove(struct span_table *table, struct span_node *node)
{
	span_table_deactivate(table, node);
	HASH_DEL(table->nodes, node);
	table->recent = NULL;
}

void span_table_activate(struct span_table *table, struct span_node *node)
{
	struct active_process **by_pid = &table->processes.items[node->key.thread.source], *process;

	HASH_FIND_INT(*by_pid, &node->key.thread.pid, process);
	if (!process) {
		process = memory_zeroed(1, sizeof(*process));
		process->pid = node->key.thread.pid;
		HASH_ADD_INT(*by_pid, pid, process);
	}
	DL_APPEND(process->nodes, node);
	node->process = process;
}

void span_table_deactivate(struct span_table *table, struct span_node *node)
{
	struct active_process *process = node->process;

	if (!process)
		return;
	node->process = NULL;
	DL_DELETE(process->nodes, node);
	if (!process->nodes) {
		HASH_DEL(table->processes.items[node->key.thread.source], process);
		free(process);
	}
}

struct span_node *span_table_first_active(const struct span_table *table, uint32_t source,
					  uint32_t pid)
{
	struct active_process *by_pid =
		source < table->processes.count ? table->processes.items[source] : NULL;
	struct active_process *process = by_pid;

	if (pid)
		HASH_FIND_INT(by_pid, &pid, process);
	return process ? process->nodes : NULL;
}

void span_table_free(struct span_table *table)
{
	vector_free(&table->processes);
}
