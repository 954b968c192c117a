//! What the runtime can report.

use coretrace_finding::{Rule, Severity};

macro_rules! rules {
    ($($name:ident: $id:literal, $cwe:literal, $severity:ident, $title:literal, $explanation:literal;)*) => {
        $(pub const $name: Rule =
            Rule { id: $id, cwe: $cwe, title: $title, explanation: $explanation, severity: Severity::$severity };)*

        pub const RULES: &[&Rule] = &[$(&$name),*];
    };
}

rules! {
    HEAP_OVERFLOW: "heap-buffer-overflow", 122, Error, "Heap buffer overflow",
    "The program read or wrote outside a block from malloc or new. A write corrupts the neighbouring data, and a read \
     leaks it.\n\n\
     Compare the index or length with the size given where the block was allocated. The usual causes are `<=` in a \
     loop, no room for a string's terminator, and a count of elements passed as a count of bytes.";

    STACK_OVERFLOW: "stack-buffer-overflow", 121, Error, "Stack buffer overflow",
    "The program read or wrote outside a local variable, a variable-length array or an alloca. A write can replace \
     other locals or the return address.\n\n\
     Bound the index or length by the variable's size, or allocate as much as the data needs.";

    GLOBAL_OVERFLOW: "global-buffer-overflow", 787, Error, "Global buffer overflow",
    "The program read or wrote outside a global variable, a static one or a string literal.\n\n\
     Check the index against the table's length. A plain `char` used as an index may be negative.";

    FIELD_OVERFLOW: "field-overflow", 787, Error, "Overflow of an array inside a struct",
    "The program read or wrote past an array that is a field of a struct, and so reached another field.\n\n\
     Bound the index or length by the field's own size. To work on several fields at once, start from the address of \
     the struct. An array that ends its struct is not held to its declared length.";

    USE_AFTER_FREE: "heap-use-after-free", 416, Error, "Use of freed memory",
    "The program read or wrote a heap block after it was freed. The memory may by then hold another object.\n\n\
     Free the block after its last use. After realloc, or a container's growth, take every pointer into it again.";

    USE_AFTER_SCOPE: "stack-use-after-scope", 562, Error, "Use of a local after its scope",
    "The program used a local variable or a temporary after the end of its block or statement.\n\n\
     Declare the variable in the outer block, or keep a copy instead of a pointer, reference or view.";

    USE_AFTER_RETURN: "stack-use-after-return", 562, Error, "Use of a local after its function returned",
    "The program used a local variable of a function that had returned.\n\n\
     Return the value itself, let the caller supply the storage, or allocate it. Look for lambdas that capture by \
     reference.";

    DOUBLE_FREE: "double-free", 415, Error, "Memory freed twice",
    "The program freed a heap block that was already free, which corrupts the allocator.\n\n\
     Give the block one owner. In C++, look for a class that owns a pointer and keeps its default copy constructor.";

    INVALID_FREE: "invalid-free", 590, Error, "Free of something that is no heap block",
    "The program freed an address that the allocator did not return: a local, a global, or the inside of a block.\n\n\
     Keep the pointer that the allocation returned, and advance a copy of it.";

    MISMATCHED_FREE: "alloc-dealloc-mismatch", 762, Error, "Memory released by the wrong function",
    "The program released a block with a function that does not match its allocation, or as a type of another \
     size.\n\n\
     Pair malloc with free, new with delete, and new[] with delete[]. A class that is deleted through a pointer to its \
     base needs a virtual destructor.";

    OVERLAPPING_COPY: "overlapping-copy", 475, Error, "Copy between overlapping ranges",
    "The source and destination of memcpy, strcpy or a similar function overlap, so the result depends on the order \
     in which the library copies.\n\n\
     Use memmove.";

    LEAK: "memory-leak", 401, Warning, "Memory leak",
    "When the program ended, nothing pointed to a heap block any more, so it could never have been freed. A block that \
     is still reachable is not a leak.\n\n\
     Free it on every path out of the code that owns it, including the error paths.";

    NULL_DEREFERENCE: "null-dereference", 476, Error, "Null pointer dereference",
    "The program crashed on an access or a call through a null pointer, or at a small offset from one.\n\n\
     Test the result of the call that can return null before using it.";

    STACK_EXHAUSTION: "stack-exhaustion", 674, Error, "Stack exhausted",
    "A thread ran out of stack.\n\n\
     Limit the depth of the recursion, move large locals to the heap, or give the thread a larger stack.";

    INVALID_ACCESS: "invalid-access", 119, Error, "Invalid memory access",
    "The program used an address that is unmapped or read-only, or memory that it had poisoned itself.\n\n\
     Look at where the pointer came from: it may be uninitialised, overwritten, or point at a string literal.";

    VTABLE_NULL_THIS: "vtable-null-this", 476, Error, "Virtual call on a null object",
    "The program called a virtual function through a null pointer.\n\n\
     Test the pointer first; a failed dynamic_cast gives null.";

    VTABLE_USE_AFTER_FREE: "vtable-use-after-free", 416, Error, "Virtual call on a freed object",
    "The program called a virtual function of an object that had been deleted. Whoever reuses the memory chooses \
     which code runs.\n\n\
     Remove the object from every list of observers and callbacks before deleting it.";

    VTABLE_CORRUPTED: "vtable-corrupted", 843, Error, "Corrupted virtual table pointer",
    "An object's virtual table pointer did not point at a virtual table when a virtual function was called.\n\n\
     Look for a memset, a memcpy or an overflow that covers the object, or for memory that no constructor ran on.";

    VCALL_INVALID_TARGET: "vcall-invalid-target", 843, Error, "Virtual call to something that is not code",
    "The entry of the virtual table that a call went through does not point at executable code, or is that of a pure \
     virtual function.\n\n\
     The object is of another class than the caller takes it for, its table was forged or overwritten, or its \
     constructor or destructor is running.";

    VTABLE_TYPE_MISMATCH: "vtable-type-mismatch", 843, Warning, "Virtual call on an object of another class",
    "A virtual function was called on an object whose class does not derive from the class of the pointer.\n\n\
     Replace the static_cast or reinterpret_cast that made the pointer with a dynamic_cast, and test its result.";

    VTABLE_DIAGNOSTIC: "vtable-diagnostic", 843, Warning, "Virtual call that cannot be verified",
    "A virtual call leads to code, but through a table that no C++ compiler made, so the object's class is not known. \
     It is reported only with --ct-vtable-diag.\n\n\
     Unless the object comes from C or another language, look for a write over its start, or for a wrong cast.";

    ASSERTION_FAILURE: "assertion-failure", 617, Error, "Failed assertion",
    "An assert of the program's was false, or one of the C++ library's checks of how it is used.\n\n\
     Find the caller that breaks the stated condition. Input from outside needs a test that stays in release builds.";

    FATAL_SIGNAL: "fatal-signal", 248, Error, "Death by a signal",
    "The program aborted, ran into a trap, or was stopped by another signal that the driver did not send.\n\n\
     The usual causes are an exception that nothing catches, a check in a hardened library, and a write to a closed \
     pipe. A signal from outside, such as SIGKILL when memory runs out, is reported at main.";

    CONTAINER_OVERFLOW: "container-overflow", 787, Error, "Access past the size of a container",
    "The program read or wrote the part of a container's storage that holds no element.\n\n\
     Use resize rather than reserve before writing, and drop references after pop_back or erase. If code that was \
     built without checks changes the same container, set ASAN_OPTIONS=detect_container_overflow=0.";

    INITIALIZATION_ORDER: "initialization-order", 665, Error, "Global used before its constructor",
    "The constructor of one global used a global of another file, whose own had not run yet. The order of files is up \
     to the linker.\n\n\
     Make the other one constinit, or a static inside a function that returns it.";

    UNINITIALIZED_READ: "uninitialized-read", 457, Error, "Use of an uninitialised value",
    "A value that was never written decided a branch, formed an address or was passed on. It is found with \
     --ct-unset.\n\n\
     Initialise the variable or field on every path, or allocate with calloc.";

    DIVISION_BY_ZERO: "division-by-zero", 369, Error, "Division by zero",
    "The program divided by zero, or took a remainder by it.\n\n\
     Test the divisor first.";

    INTEGER_OVERFLOW: "integer-overflow", 190, Error, "Integer overflow",
    "The result of arithmetic did not fit its type. It is found with -fsanitize=undefined, and for unsigned types with \
     -fsanitize=integer.\n\n\
     Compute in a wider type, or test with __builtin_add_overflow and its kin. Use an unsigned type where wrapping is \
     meant.";

    INVALID_SHIFT: "invalid-shift", 1335, Error, "Undefined shift",
    "The program shifted by a negative amount or by the width of the type or more, or shifted a signed value out of its \
     range. It is found with -fsanitize=undefined.\n\n\
     Bound the amount, and shift an unsigned value that is wide enough, as in 1ull << n.";

    INDEX_OUT_OF_BOUNDS: "index-out-of-bounds", 129, Error, "Index outside its array",
    "An index was outside the declared length of its array. It is found with -fsanitize=undefined.\n\n\
     Test the index against both ends. An array that ends its struct and may be longer should be declared with [].";

    MISALIGNED_POINTER: "misaligned-pointer", 758, Error, "Misaligned pointer",
    "The program used a pointer that is not aligned for its type. It is found with -fsanitize=undefined.\n\n\
     Read and write values inside byte buffers with memcpy, or align the buffer.";

    OBJECT_TOO_SMALL: "object-too-small", 119, Error, "Object too small for its type",
    "The program used an object as one of a type that does not fit in it. It is found with -fsanitize=undefined.\n\n\
     Allocate the size of the whole type, and look for sizeof of a pointer.";

    POINTER_OVERFLOW: "pointer-overflow", 823, Error, "Undefined pointer arithmetic",
    "Arithmetic on a pointer wrapped around, started from null, or ended there. It is found with \
     -fsanitize=undefined.\n\n\
     Compare lengths rather than pointers, and test for an empty buffer before adding to its address.";

    NULL_NOT_ALLOWED: "null-not-allowed", 476, Error, "Null where none is allowed",
    "A null pointer was passed or returned where the declaration rules that out. It is found with \
     -fsanitize=undefined.\n\n\
     The compiler may drop later tests for null. memcpy and its kin take no null even for a length of 0.";

    INVALID_VALUE: "invalid-value", 758, Error, "Invalid bool or enum",
    "The program loaded a bool or an enum whose bits are no value of its type. It is found with \
     -fsanitize=undefined.\n\n\
     The variable is most often uninitialised, or was filled from outside without a check.";

    INVALID_CONVERSION: "invalid-conversion", 681, Error, "Conversion that changes the value",
    "A number was converted to a type that cannot hold it. It is found for floats with -fsanitize=undefined, and for \
     integers with -fsanitize=implicit-conversion.\n\n\
     Test the range first. NaN is in no range.";

    INVALID_ARRAY_LENGTH: "invalid-array-length", 1284, Error, "Variable-length array without elements",
    "The length of a variable-length array was zero or negative. It is found with -fsanitize=undefined.\n\n\
     Deal with the empty case before the declaration.";

    INVALID_BUILTIN_ARGUMENT: "invalid-builtin-argument", 475, Error, "Invalid argument of a builtin",
    "A builtin was given a value for which it is undefined, such as 0 for __builtin_clz. It is found with \
     -fsanitize=undefined.\n\n\
     Test for that value first.";

    UNREACHABLE_REACHED: "unreachable-reached", 758, Error, "Unreachable code was reached",
    "The program came to __builtin_unreachable, or a function that is declared not to return did. It is found with \
     -fsanitize=undefined.\n\n\
     Handle the case that leads there.";

    MISSING_RETURN: "missing-return", 758, Error, "Function ends without a value",
    "A C++ function that returns a value ran off its end. It is found with -fsanitize=undefined.\n\n\
     Return on every path; -Wreturn-type shows those that do not.";

    TYPE_CONFUSION: "type-confusion", 843, Error, "Object or function of another type",
    "An object was used as one of a class that it does not have, or a function was called through a pointer of another \
     type. It is found with -fsanitize=undefined.\n\n\
     Use dynamic_cast for a downcast that may be wrong, and give a callback exactly the type that its caller expects.";
}
