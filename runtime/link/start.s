# Goes first in every program, so that the runtime starts before any of the program's own code.
    .section .preinit_array, "aw"
    .balign 8
    .quad __ct_start
    .section .note.GNU-stack, "", @progbits
