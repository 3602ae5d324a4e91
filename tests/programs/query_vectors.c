/* Functions that start with instructions which some kernels take for jumps under a probe. */
#include <stdio.h>

#ifdef __x86_64__
long vector_bits(long unused, double real);
long vector_loop(long turns);

__asm__(".pushsection .text\n"
	".type vector_bits, @function\n"
	"vector_bits: vmovq %xmm0, %rax\n"
	"ret\n"
	".size vector_bits, . - vector_bits\n"
	".type vector_loop, @function\n"
	"vector_loop: vzeroupper\n"
	"1: dec %rdi\n"
	"jnz 1b\n"
	"mov %rdi, %rax\n"
	"ret\n"
	".size vector_loop, . - vector_loop\n"
	".popsection");
#endif

int main(void)
{
#ifdef __x86_64__
	printf("%lx %ld\n", vector_bits(7, 1.5), vector_loop(3));
#endif
	return 0;
}
