/* The ways in which machine code enters and leaves a function. Each takes and returns a long. */
	.macro function name
	.globl \name
	.type \name, %function
	.p2align 4
\name:
	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text
#ifdef __x86_64__
function shape_double
	lea (%rdi,%rdi), %rax
	ret
end shape_double

function shape_tail_call
	inc %rdi
	jmp shape_double
end shape_tail_call

/* Doubles what is over 5. */
function shape_conditional_tail_call
	cmp $5, %rdi
	jg shape_double
	mov %rdi, %rax
	ret
end shape_conditional_tail_call

/* One jump, which stays inside for 0 and is otherwise a tail call. */
function shape_computed
	lea shape_double(%rip), %rax
	lea 1f(%rip), %rcx
	test %rdi, %rdi
	cmovz %rcx, %rax
	jmp *%rax
1:	mov $-1, %rax
	ret
end shape_computed

/* Its first instruction is the head of its loop. */
function shape_loop
	dec %rdi
	jg shape_loop
	mov %rdi, %rax
	ret
end shape_loop

/* Its table looks like returns. */
function shape_holds_data
	jmp 2f
1:	.byte 0xc3, 0xc3, 0xc3, 0xc3
2:	mov 1b(%rip), %eax
	ret
end shape_holds_data

function shape_awkward_start
	lock incq -8(%rsp)
	mov %rdi, %rax
	ret
end shape_awkward_start

function shape_only_jumps
	jmp shape_double
end shape_only_jumps

/* The second entry of its table of cases looks like a return. */
function shape_holds_table
	lea 1f(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	.long 2f - 1b, 3f - 1b
2:	mov $10, %eax
	ret
	.org 1b + 0xc3, 0x90
3:	mov $20, %eax
	ret
end shape_holds_table

function shape_ends_in_data
	mov 2f(%rip), %eax
	lea 1f(%rip), %rdx
	jmp *%rdx
1:	ret
2:	.long 0xc3505050
end shape_ends_in_data

/* Its data follows a call that never returns. */
function shape_data_after_call
	lea 1f(%rip), %rax
	test %rdi, %rdi
	jns 2f
	call abort@PLT
	nop
1:	.long 0xc3505050
2:	mov (%rax), %eax
	ret
end shape_data_after_call

/* Only the next function reads its data. */
function shape_lends_data
	mov %rdi, %rax
	lea 1f(%rip), %rdx
	jmp *%rdx
1:	ret
2:	.long 0xc3505050
end shape_lends_data

function shape_borrows_data
	mov 2b(%rip), %eax
	ret
end shape_borrows_data
#else
function shape_double
	add x0, x0, x0
	ret
end shape_double

function shape_tail_call
	add x0, x0, 1
	b shape_double
end shape_tail_call

function shape_conditional_tail_call
	cmp x0, 5
	b.gt shape_double
	ret
end shape_conditional_tail_call

function shape_computed
	adr x16, shape_double
	adr x17, 1f
	cmp x0, 0
	csel x16, x17, x16, eq
	br x16
1:	mov x0, -1
	ret
end shape_computed

function shape_loop
	sub x0, x0, 1
	cbnz x0, shape_loop
	ret
end shape_loop

function shape_holds_data
	b 2f
1:	.word 0xd65f03c0
2:	ldr w0, 1b
	ret
end shape_holds_data

function shape_awkward_start
	dmb ish
	mov x1, x0
	ret
end shape_awkward_start

function shape_only_jumps
	b shape_double
end shape_only_jumps

function shape_holds_table
	adr x1, 1f
	ldr w2, [x1, x0, lsl 2]
	and x2, x2, 31
	add x1, x1, x2
	br x1
1:	.word 0xd65f03c0, 0x14000008
	mov x0, 20
	ret
end shape_holds_table

function shape_ends_in_data
	ldr w0, 2f
	adr x1, 1f
	br x1
1:	ret
2:	.word 0xd65f03c0
end shape_ends_in_data

function shape_data_after_call
	adr x1, 1f
	tbz x0, 63, 2f
	bl abort
	nop
1:	.word 0xd65f03c0
2:	ldr w0, [x1]
	ret
end shape_data_after_call

function shape_lends_data
	mov x2, x0
	adr x1, 1f
	br x1
1:	ret
2:	.word 0xd65f03c0
end shape_lends_data

function shape_borrows_data
	mov x1, x0
	ldr w0, 2b
	ret
end shape_borrows_data
#endif

	.section .note.GNU-stack, "", %progbits
