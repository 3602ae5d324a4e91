#include "dwarf/libdw_exit.h"

#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define GET_DENY_WRITE_EXECUTE 66 /* PR_GET_MDWE, from Linux 6.3 */

static struct {
	bool is_sought;
	char *code;
	size_t size;
	volatile sig_atomic_t is_running;
	volatile sig_atomic_t is_barred;
	sigjmp_buf way_out;
	struct sigaction old_action;
} libdw;

static int find_code(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size, (void)unused;
	for (int i = 0; strstr(library->dlpi_name, "/libdw") && i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		const size_t skew = segment->p_vaddr % getpagesize();

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			// NOLINTNEXTLINE(performance-no-int-to-ptr)
			libdw.code = (char *)(library->dlpi_addr + segment->p_vaddr - skew);
			libdw.size = segment->p_memsz + skew;
		}
	}
	return 0;
}

static bool allow_code(void)
{
	return mprotect(libdw.code, libdw.size, PROT_READ | PROT_EXEC) == 0;
}

/* Any other fault comes again, with the old action in place. */
static void take_fault(int number, siginfo_t *fault, void *context)
{
	(void)context;
	if ((uintptr_t)fault->si_addr - (uintptr_t)libdw.code < libdw.size)
		siglongjmp(libdw.way_out, number);
	sigaction(SIGSEGV, &libdw.old_action, NULL);
}

/* A sandbox may forbid making the code executable again, and then there is no way out. */
void libdw_exit_soon(void)
{
	static const struct sigaction action = { .sa_sigaction = take_fault,
						 .sa_flags = SA_SIGINFO | SA_NODEFER };

	if (!libdw.is_running || libdw.is_barred || !libdw.code ||
	    prctl(GET_DENY_WRITE_EXECUTE, 0, 0, 0, 0) > 0 || !allow_code())
		return;
	libdw.is_barred = true;
	sigaction(SIGSEGV, &action, &libdw.old_action);
	mprotect(libdw.code, libdw.size, PROT_READ);
}

static bool end_run(bool is_done)
{
	libdw.is_running = false;
	if (libdw.is_barred) {
		allow_code();
		sigaction(SIGSEGV, &libdw.old_action, NULL);
	}
	libdw.is_barred = false;
	return is_done;
}

bool libdw_run(void (*work)(void *context), void *context)
{
	if (!libdw.is_sought)
		dl_iterate_phdr(find_code, NULL);
	libdw.is_sought = true;
	if (sigsetjmp(libdw.way_out, false))
		return end_run(false);
	libdw.is_running = true;
	work(context);
	return end_run(true);
}
