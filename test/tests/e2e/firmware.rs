//! Stack figures of firmware: each is a true bound, or fails the gate.

use coretrace_test::workbench::{Outcome, Workbench};
use coretrace_test::{scan, stack};
use serde_json::{Value, json};

const M3: &str = "arm-none-eabi-gcc -mthumb -mcpu=cortex-m3 -Os -ffunction-sections";
const USE: &str = "#define USE(size) do { volatile char b[size]; volatile int at = 0; b[at] = 1; } while (0)\n";

/// The kernels' interfaces, and a model that gives them costs.
const KERNELS: &str = "typedef void (*Entry)(void *);
    void xTaskCreate(Entry, const char *, unsigned, void *, int, void *);
    void xTaskCreateStatic(Entry, const char *, unsigned, void *, int, unsigned *, void *);
    void xTaskCreateRestricted(const void *, void *), osThreadCreate(const void *, void *);
    void osThreadNew(Entry, void *, const void *);
    void _txe_thread_create(void *, char *, Entry, long, void *, unsigned);
    static void small(void *p) { USE(40); }
    static void large(void *p) { USE(900); }\n";
const COSTS: &str = "version 1\ncost xTask* 0\ncost osThread* 0\ncost _txe* 0\ncost mem* 16\n";

/// The start-up code of the fixture, with its vector table in assembly.
const VECTORS: &str = ".syntax unified\n.thumb\n.section .vectors,\"a\"
    .word _stack_top, Reset_Handler, 0, Default_Handler, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, UART_IRQHandler
    .text\n.global Reset_Handler\n.thumb_func
    Reset_Handler: ldr r0, =_stack_top\n mov sp, r0\n ldr r1, =_stack_bottom\n ldr r2, =0xa5a5a5a5
    1: str r2, [r1], #4\n cmp r1, r0\n bne 1b\n ldr r0, =main\n blx r0
    .thumb_func\nDefault_Handler: b .\n";
const RAISE: &str = "#include \"kernel.h\"
    #define RAISE() do { REGISTER(0xe000e100) = 1; REGISTER(0xe000e200) = 1; __asm__ volatile(\"dsb; isb\"); } while (0)\n";

struct Firmware {
    bench: Workbench,
    compiler: String,
    sources: Vec<&'static str>,
}

impl Firmware {
    /// `main.c` with the other files, which may be the fixture's.
    fn new(compiler: &str, main: &str, others: &[&'static str]) -> Self {
        let (bench, sources) = (Workbench::with("stack/firmware"), [&["main.c"], others].concat());
        bench.write("main.c", &format!("{USE}{main}"));
        bench.write("vectors.S", VECTORS);
        bench.write("model", COSTS);
        let entry =
            |file| json!({"directory": bench.path("."), "file": file, "command": format!("{compiler} -c {file}")});
        bench.write("compile_commands.json", &Value::from_iter(sources.iter().map(entry)).to_string());
        Self { bench, compiler: compiler.to_owned(), sources }
    }

    fn tasks(main: &str) -> Self {
        Self::new(M3, &format!("{KERNELS}{main}"), &[])
    }

    fn link(self, flags: &str) -> Self {
        self.bench.sh(&format!("{} -w {} {flags} -o image", self.compiler, self.sources.join(" "))).expect(0);
        self
    }

    fn link_bare(self) -> Self {
        self.link("-nostartfiles -T link.ld -Wl,--gc-sections,-e,Reset_Handler,--defsym=end=0 --specs=nano.specs --specs=nosys.specs")
    }

    /// The bytes of a stack that a run under QEMU takes.
    fn used(&self, name: &str) -> u64 {
        stack::run_on_board(&self.bench, "an385", name).unwrap()
    }

    fn gate(&self, arguments: &str) -> Outcome {
        self.bench.sh(&format!("coretrace-driver stack -p . --require-bounds --format=json {arguments}"))
    }
}

/// The first entry of this kind or function.
#[track_caller]
fn entry(outcome: &Outcome, wanted: &str) -> Value {
    let entries = outcome.json()["stack"]["entries"].as_array().unwrap().clone();
    let found = ["kind", "function"].iter().find_map(|key| entries.iter().find(|entry| entry[key] == wanted).cloned());
    found.unwrap_or_else(|| panic!("no entry {wanted}: {outcome}"))
}

#[track_caller]
fn bound(outcome: &Outcome, wanted: &str) -> u64 {
    let entry = entry(outcome, wanted);
    assert_eq!(entry["bound"], "bounded", "{entry}");
    entry["bytes"].as_u64().unwrap()
}

#[test]
fn a_threadx_thread_starts_in_the_kernels_shell() {
    let main = "static char stack[400]; int main(void) { _txe_thread_create(0, \"t\", small, 0, stack, 400); }\n";
    let unseen = Firmware::tasks(main).gate("--stack-model model").expect(2).says("`_tx_thread_shell_entry`");
    let shell = "Entry current; void _tx_thread_shell_entry(void) { volatile char b[64]; current((void *)b); USE(8); }";
    let seen = Firmware::tasks(&format!("{main}{shell}")).gate("--stack-model model").expect(0);
    assert!(bound(&seen, "small") >= entry(&unseen, "small")["bytes"].as_u64().unwrap() + 64, "{seen}");
}

#[test]
fn a_handler_that_is_also_called_is_still_an_interrupt() {
    let main = "static volatile int depth;
        __attribute__((noinline)) void UART_IRQHandler(void) { volatile char b[600]; b[0] = 1; if (!depth++) RAISE(); }
        int main(void) { UART_IRQHandler(); report_and_stop(); }";
    let firmware = Firmware::new(M3, &format!("{RAISE}{main}"), &["vectors.S", "kernel.c"]).link_bare();
    let used = firmware.used("mainStack");
    assert!(used > 1200);
    firmware.bench.write("model", "version 1\ncost Reset_Handler 0\n");
    let unread = firmware.gate("--stack-model model").expect(2).says("the vector table is not in sight");
    assert!(entry(&unread, "mainStack")["bytes"].as_u64().unwrap() >= used, "{unread}");
    assert!((used..used + 128).contains(&bound(&firmware.gate("image").expect(0), "mainStack")));
    firmware.gate("image --main-stack 1KiB").expect(2).says("but its stack has 1024");
    firmware.gate("image --main-stack 2KiB").expect(0);
    firmware.gate("image --main-stack 2KiB --stack-margin 1KiB").expect(2).says("1024 must stay spare");
}

#[test]
fn a_handler_that_is_installed_at_run_time_is_on_the_main_stack() {
    for (element, cast) in [("void (*table[32])(void)", ""), ("uint32_t table[32]", "(uint32_t)")] {
        let main = format!(
            "{RAISE} _Alignas(128) static volatile {element};
            static void receive(void) {{ USE(900); }}
            void (*volatile polled)(void) = receive;
            int main(void) {{
                volatile char b[500];
                table[16] = {cast}receive;
                REGISTER(0xe000ed08) = (uint32_t)table;
                if (b[0] = 0, b[0]) polled();
                RAISE();
                report_and_stop();
            }}"
        );
        let firmware = Firmware::new(
            M3,
            &main.replace("static volatile void (*", "static void (*volatile "),
            &["startup.c", "kernel.c"],
        )
        .link_bare();
        for image in ["", "image"] {
            let outcome = firmware.gate(image).expect(0).says("`receive` may be installed at run time");
            assert!(
                entry(&outcome, "receive")["kind"] == "interrupt"
                    && bound(&outcome, "mainStack") >= firmware.used("mainStack")
            );
        }
    }
}

#[test]
fn a_pointer_that_only_the_builds_compiler_sets_is_not_bounded() {
    let main = "static void small(void) { USE(100); }\nstatic void large(void) { USE(900); }
        void (*volatile hook)(void), (*volatile other)(void);
        int main(void) {
        #if __has_attribute(noipa)
            hook = large; other = small;
        #else
            hook = small; other = large;
        #endif
            hook();
        }";
    let firmware = Firmware::new("gcc -O2", main, &[]).link("");
    firmware.bench.write("model", "version 1\ncalls main small large\n");
    for image in ["", "image"] {
        let outcome = firmware.gate(image).expect(2).says("takes the address of `large`");
        assert!(entry(&outcome, "main")["bytes"].as_u64().unwrap() > 900, "{outcome}");
        assert!(bound(&firmware.gate(&format!("{image} --stack-model model")).expect(0), "main") > 900);
    }
    let seen = Firmware::new("gcc -O2", &main.replace("__has_attribute(noipa)", "__GNUC__ >= 8"), &[]);
    assert!(bound(&seen.gate("").expect(0), "main") > 900);
}

/// The figures are those of FreeRTOS's ports for GCC: `PendSV_Handler` in each, and `prvInitialiseNewTask`.
#[test]
fn a_task_has_room_for_all_that_its_port_saves() {
    let (frame, fpu_frame, alignment) = (36, 108, 8);
    let main = format!("{KERNELS} int main(void) {{ xTaskCreate(small, \"t\", 200, 0, 0, 0); }}");
    for (machine, saved) in [
        ("-mcpu=cortex-m0", frame + 36),
        ("-mcpu=cortex-m4 -mfloat-abi=hard", fpu_frame + 36 + 64),
        ("-mcpu=cortex-m23", frame + 48),
        ("-march=armv8.1-m.main", frame + 48 + 16),
    ] {
        let firmware = Firmware::new(&format!("arm-none-eabi-gcc -mthumb {machine} -Os"), &main, &[]);
        let overhead = || entry(&firmware.gate("--stack-model model").expect(0), "small")["overhead"].clone();
        assert_eq!(overhead(), saved + alignment, "{machine}");
        firmware.bench.write("model", &format!("{COSTS}context 64\n"));
        assert_eq!(overhead(), 64 + alignment);
    }
}

#[test]
fn a_stacks_size_is_found_wherever_the_kernels_keep_it() {
    let attributes = "struct { const char *name; long bits; void *block; long block_size; void *memory; long size; }";
    for creation in [
        // As FreeRTOS creates its idle and timer tasks.
        "void get(unsigned **buffer, unsigned *words) { static unsigned stack[N]; *buffer = stack; *words = N; }
         int main(void) { unsigned *buffer = 0, words; get(&buffer, &words); xTaskCreateStatic(large, \"t\", words, 0, 0, buffer, 0); }",
        // As lwIP's port for FreeRTOS creates its thread.
        "void start(Entry entry, int bytes) { unsigned words = (bytes + 3) / sizeof(int); xTaskCreate(entry, \"t\", words, 0, 0, 0); }
         void start_padded(Entry entry, int bytes) { start(entry, bytes + 8); }
         int main(void) { start_padded(large, 4 * N - 10); }",
        // As ThreadX creates its timer thread.
        "unsigned bytes; void init(void) { bytes = 4 * N; } void _tx_thread_shell_entry(void) {}
         int main(void) { init(); _txe_thread_create(0, \"t\", large, 0, 0, bytes); }",
        "struct P { Entry entry; const char *name; unsigned words; void *argument; int priority; void *buffer; };
         int main(void) { struct P p = {large, \"t\", N}; xTaskCreateRestricted(&p, 0); }",
        "static const struct { char *name; Entry entry; int priority, count, words; } definition = {\"t\", large, 0, 0, N};
         int main(void) { osThreadCreate(&definition, 0); }",
        &format!("int main(void) {{ {attributes} a = {{0}}; a.size = 800; osThreadNew(small, 0, &a); a.size = 4 * N; osThreadNew(large, 0, &a); }}"),
    ] {
        let firmware = Firmware::tasks(creation);
        assert_eq!(entry(&firmware.gate("--stack-model model -DN=300").expect(0), "large")["stackSize"], 1200);
        firmware.gate("--stack-model model -DN=200").expect(2).says("but its stack has 800");
    }
}

#[test]
fn a_task_of_unknown_size_or_function_fails_the_gate() {
    for (creation, said) in [
        (
            "struct { Entry entry; unsigned words; } table[] = {{large, 64}};
             int main(void) { xTaskCreate(table[0].entry, \"t\", table[0].words, 0, 0, 0); }",
            "the size of its stack is not known",
        ),
        (
            "struct { void *unused[5]; long size; } attributes = {.size = 4096};
             int main(void) { attributes.size /= 8; osThreadNew(large, 0, &attributes); }",
            "the size of its stack is not known",
        ),
        (
            "extern const char definition[]; Entry keep = large; int main(void) { osThreadCreate(definition, 0); }",
            "the function that it runs is not known",
        ),
    ] {
        let firmware = Firmware::tasks(creation);
        firmware.gate("--stack-model model").expect(2).says("StackNotBounded").says(said);
        firmware.bench.write("model", &format!("{COSTS}task large 2048\n"));
        firmware.gate("--stack-model model").expect(0);
    }
}

#[test]
fn a_tasks_depth_is_held_against_its_buffer() {
    let main = "static unsigned stack[128], rows[4][128];
        static void start(unsigned *buffer, unsigned words) { xTaskCreateStatic(small, \"t\", words, 0, 0, buffer, 0); }
        int main(int row, char **unused) { CREATE; }";
    let firmware = Firmware::tasks(main);
    for buffer in ["stack", "rows[1]", "rows[row]"] {
        let gate = |words: &str| firmware.gate(&format!("--stack-model model '-DCREATE=start({buffer}, {words})'"));
        gate("sizeof stack").expect(2).says("is created with 2048 bytes of stack, but its buffer has 512");
        gate("sizeof stack / 4").expect(0);
    }
}

#[test]
fn the_kernels_check_for_overflow_needs_sixteen_bytes() {
    let main = "int main(void) { xTaskCreate(small, \"t\", N, 0, 0, 0); }\n";
    let words = bound(&Firmware::tasks(main).gate("--stack-model model -DN=200"), "small") / 4;
    let checked = Firmware::tasks(&format!("{main} void vApplicationStackOverflowHook(void *task, char *name) {{}}"));
    checked.gate(&format!("--stack-model model -DN={}", words + 1)).expect(2).says("16 must stay spare");
    checked.gate(&format!("--stack-model model -DN={}", words + 4)).expect(0);
    checked.gate(&format!("--stack-model model -DN={} --stack-margin 20", words + 4)).expect(2);
}

#[test]
fn a_function_named_app_main_does_not_make_a_cortex_m_count_in_bytes() {
    let main = "void app_main(void) { xTaskCreate(large, \"t\", 512, 0, 0, 0); } int main(void) { app_main(); }";
    assert_eq!(entry(&Firmware::tasks(main).gate("--stack-model model").expect(0), "large")["stackSize"], 2048);
}

fn clang(target: &str) -> String {
    format!("{} --target={target} -O2", scan::clang_path(scan::clangs()[0]).display())
}

const WITH_LLD: &str = "-nostdlib -fuse-ld=lld";

#[test]
fn off_cortex_m_interrupts_are_added_to_the_main_stack() {
    let main = "__attribute__((interrupt)) void tick(void) { USE(3000); }
        __attribute__((noinline)) int main(void) { USE(500); return 0; }
        void _start(void) { main(); for (;;); }";
    for target in ["riscv32-unknown-elf", "armv7a-none-eabi"] {
        let firmware = Firmware::new(&clang(target), main, &[]).link(WITH_LLD);
        for image in ["", "image"] {
            let outcome = firmware.gate(image).expect(0);
            assert!((3500..3700).contains(&bound(&outcome, "mainStack")), "{}", entry(&outcome, "mainStack"));
            firmware.gate(&format!("{image} --main-stack 3200")).expect(2).says("with every interrupt nested");
        }
    }
}

#[test]
fn a_risc_v_task_has_room_for_what_the_trap_handler_saves() {
    let main = format!(
        "{KERNELS} __attribute__((noinline)) void xTaskCreate(Entry f, const char *n, unsigned w, void *a, int p, void *h) {{ *(Entry volatile *)4096 = f; }}
        void schedule(void) {{ USE(700); }}
        int main(void) {{ xTaskCreate(small, \"t\", 200, 0, 0, 0); }}"
    );
    let firmware = Firmware::new(&clang("riscv32-unknown-elf"), &main, &["vectors.S"]);
    let trap = ".global _start\n_start: li sp, 0x8000\n call main\n1: j 1b
        trap: addi sp, sp, -124\n csrw mscratch, sp\n li sp, 0x8000\n call schedule
        restore: lw sp, 0(a0)\n addi sp, sp, 124\n mret\n";
    firmware.bench.write("vectors.S", trap);
    let firmware = firmware.link(WITH_LLD);
    firmware.gate("").expect(2).says("give the linked image");
    let outcome = firmware.gate("image").expect(0);
    assert_eq!(entry(&outcome, "small")["overhead"], 124 + 16);
    assert!(bound(&outcome, "mainStack") > 700);
}

#[test]
fn the_image_says_which_c_library_was_linked() {
    let main = "#include \"kernel.h\"\n#include <stdio.h>
        static void print(void *p) { char line[32]; snprintf(line, sizeof line, \"%5d %s\", (int)p, \"a\"); report_and_stop(); }
        int main(void) { xTaskCreate(print, \"print\", 200, 0, 0, 0); vTaskStartScheduler(); }";
    for flags in ["", "-flto -Wl,-u,switch_task"] {
        let firmware = Firmware::new(&format!("{M3} {flags}"), main, &["startup.c", "kernel.c"]).link_bare();
        assert!(bound(&firmware.gate("image").expect(0), "task") >= firmware.used("print"));
        // The full library would not fit, but only the link tells, so that is no error.
        firmware.bench.sh("coretrace-driver stack -p .").expect(0);
    }
}

#[test]
fn an_image_that_disagrees_with_its_sources_is_not_bounded() {
    let main = "__attribute__((noinline)) void small(void) { USE(8); } __attribute__((noinline)) void large(void) { USE(900); }
        void (*volatile hook)(void) = small;
        int main(void) { CHANGE; hook(); }";
    for (change, said) in [("hook=large", "takes the address of `large`"), ("'large()'", "calls `large` in the image")]
    {
        let firmware = Firmware::new("gcc -O2", main, &[]).link(&format!("-DCHANGE={change}"));
        firmware.gate("image -DCHANGE=").expect(2).says(said);
        assert!(bound(&firmware.gate(&format!("image -DCHANGE={change}")).expect(0), "main") > 900);
    }
}

#[test]
fn what_the_link_puts_in_a_functions_place_is_counted() {
    let main = "__attribute__((weak, noinline)) void hook(void) { USE(8); } int main(void) { hook(); }";
    let firmware = Firmware::new("gcc -O2", main, &["vectors.S"]);
    firmware.bench.write("vectors.S", ".globl hook\nhook: sub $2000, %rsp\n add $2000, %rsp\n ret\n");
    firmware.gate("").expect(2).says("it is weak, and an assembly file names it");
    assert!(bound(&firmware.link("").gate("image").expect(0), "main") > 2000);

    let main =
        "void get(void), __real_get(void); void __wrap_get(void) { volatile char b[900]; __real_get(); b[0] = 1; }
        int main(void) { get(); }";
    let firmware = Firmware::new("gcc -O2", main, &["get.c"]);
    firmware.bench.write("get.c", &format!("{USE} void get(void) {{ USE(500); }}"));
    let firmware = firmware.link("-Wl,--wrap=get");
    ["", "image"].into_iter().for_each(|image| assert!(bound(&firmware.gate(image).expect(0), "main") > 1400));
}

#[test]
fn no_call_hides_behind_a_veneer_a_thunk_or_a_jump() {
    let main = "__attribute__((noinline)) void far(void) { USE(900); } void leave(void);
        int main(void) { CALL(); USE(8); }";
    // The callee lies out of a branch's reach.
    let source = main.replace("noinline", "noinline, section(\".far\")");
    for compiler in [
        clang("thumbv6m-none-eabi"),
        clang("thumbv7m-none-eabi"),
        clang("aarch64-none-elf"),
        clang("riscv32-unknown-elf"),
    ] {
        let firmware = Firmware::new(&format!("{compiler} -DCALL=far"), &source, &[]);
        let firmware = firmware.link(&format!("{WITH_LLD} -Wl,-e,main,--section-start=.far=0x20000000,-Ttext=0x1000"));
        assert!(bound(&firmware.gate("image --fail-on=none").expect(0), "main") > 900, "{compiler}");
    }
    let source = format!("void far(void), (*volatile hook)(void) = far; {main}");
    let firmware =
        Firmware::new("gcc -O2 -mindirect-branch=thunk -fcf-protection=none -DCALL=hook", &source, &[]).link("");
    assert!(bound(&firmware.gate("image").expect(0), "main") > 900);

    let firmware = Firmware::new(&format!("{} -DCALL=leave", clang("thumbv6m-none-eabi")), main, &["vectors.S"]);
    firmware.bench.write("vectors.S", ".global leave\n.thumb_func\nleave: mov pc, r0\n");
    firmware.link(&format!("{WITH_LLD} -Wl,-e,main")).gate("image").expect(2).says("`leave` calls a pointer");
}

#[test]
fn one_call_can_be_stated_and_a_callback_that_is_never_set_has_no_targets() {
    let main = "void rom(void) { USE(300); } void (*hook)(void); extern void (*foreign)(void);
        int main(void) {
            if (hook) hook();
            foreign();
        }";
    let firmware = Firmware::new("gcc -O2", main, &[]);
    let line = firmware.bench.line_of("main.c", "foreign();");
    firmware.gate("").expect(2).says(&format!("not all known (main.c:{line})"));
    firmware.bench.write("model", &format!("version 1\ncalls main.c:{line} rom\ncalls main.c:1 rom\n"));
    let outcome = firmware.gate("--stack-model model").expect(0).says("nothing is seen to set");
    assert!(bound(&outcome.says("`main.c:1` names no call through a pointer"), "main") > 300);
}

#[test]
fn a_threads_local_storage_comes_out_of_its_stack() {
    let main = "#include <pthread.h>\n_Thread_local char scratch[N];
        static void *run(void *p) { USE(8000); return scratch; }
        int main(void) { pthread_attr_t a; pthread_t t; pthread_attr_setstacksize(&a, 16384); pthread_create(&t, &a, run, 0); }";
    let firmware = Firmware::new("gcc -O2", main, &[]);
    firmware.bench.write("model", "version 1\ncost pthread_* 512\n");
    firmware.gate("--stack-model model -DN=16").expect(0);
    firmware.gate("--stack-model model -DN=6000").expect(2).says("must stay spare");
}

#[test]
fn the_gate_fails_a_path_that_may_pass_its_stack() {
    let main = "Entry volatile hooks[] = {small, large}; volatile int which;
        static void task(void *p) { hooks[which](p); USE(8); }
        int main(void) { xTaskCreate(task, \"t\", 100, 0, 0, 0); }";
    let firmware = Firmware::tasks(main);
    firmware.bench.sh("coretrace-driver stack -p . --stack-model model").expect(0).says("warning");
    firmware.gate("--stack-model model").expect(2);
}

#[test]
fn an_image_is_read_alone_and_a_bad_one_is_refused() {
    let main = format!(
        "{KERNELS} void xTaskCreate(Entry f, const char *n, unsigned w, void *a, int p, void *h) {{ USE(64); }}
        int main(void) {{ xTaskCreate(large, \"t\", 8, 0, 0, 0); }} void _start(void) {{ main(); }}"
    );
    let firmware = Firmware::new(&clang("aarch64-none-elf").replace("-O2", "-O0"), &main, &[]).link(WITH_LLD);
    let stack = |arguments: &str| firmware.bench.sh(&format!("coretrace-driver stack --format=json {arguments}"));
    assert!(
        bound(&stack("image --require-bounds").expect(2).says("the function that it runs is not known"), "main") >= 64
    );
    stack("image").says("give its sources too");
    firmware.bench.sh("head -c 100 image >short").expect(0);
    stack("short").expect(1).says("cannot read the image short");
    firmware.bench.write("other.c", "void unrelated(void) {}");
    stack("image other.c").expect(1).says("holds no function of the sources");
    stack("image short").expect(1).says("give one");
    firmware.bench.sh(&format!("{} {WITH_LLD} -s main.c -o stripped", firmware.compiler)).expect(0);
    stack("stripped").expect(1).says("no symbols");
}

#[test]
fn a_handler_that_code_without_a_source_installs_is_on_the_main_stack() {
    let vendor =
        ".syntax unified\n.thumb\n.global install\n.thumb_func\ninstall: ldr r1, =vendor_irq\n str r1, [r0]\n bx lr
        .thumb_func\nvendor_irq: sub sp, #400\n add sp, #400\n bx lr\n";
    let main = "void install(void *); static long table[32]; int main(void) { install(table + 16); }";
    let firmware = Firmware::new(M3, main, &["vectors.S", "vendor.S"]);
    firmware.bench.write("vendor.S", vendor);
    firmware.bench.write("model", "version 1\ncost install 0\ncost Reset_Handler 0\ninterrupt UART_IRQHandler\n");
    firmware.bench.write("vectors.S", &VECTORS.replace("UART_IRQHandler", "0"));
    firmware.gate("--stack-model model").expect(0).says("such as `install`, is taken to install no handler");
    let firmware = firmware.link_bare();
    let read = firmware.gate("image").expect(0).says("`vendor_irq` may be installed at run time");
    assert!(bound(&read, "mainStack") > 400, "{read}");
    firmware.bench.write("vendor.S", &vendor.replace("vendor_irq", "_irq"));
    firmware.link_bare().gate("image").expect(0).says("`_irq` is taken for the C library's");
}

#[test]
fn a_pointer_that_code_without_a_source_names_is_not_bounded() {
    let main = "static void small(void) { USE(40); } static void large(void) { USE(900); }
        void (*hook)(void) = small, set(void (*)(void));
        int main(void) { set(large); hook(); }";
    let riscv = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -Os";
    let bare = "-nostdlib -Wl,-e,main";
    for (compiler, flags, code) in [
        ("gcc -O2", "", "set: mov %rdi, hook(%rip)\n ret"),
        (M3, bare, ".thumb\n.thumb_func\nset: ldr r1, =hook\n str r0, [r1]\n bx lr"),
        (riscv, bare, "set: sw a0, hook, t0\n ret"),
    ] {
        let firmware = Firmware::new(compiler, main, &["set.S"]);
        firmware.bench.write("set.S", &format!(".global set\n.type set, %function\n{code}\n"));
        firmware.bench.write("model", "version 1\ncost set 16\n");
        firmware.gate("--stack-model model").says("calls `hook`, which code that is not read, such as `set`");
        let read = firmware.link(flags).gate("image").expect(2);
        assert_eq!(entry(&read, "main")["bound"], "atLeast", "{read}");
    }
}

#[test]
fn code_that_only_the_builds_compiler_sees_is_counted_or_named() {
    let only_gcc =
        |theirs: &str, ours: &str| format!("\n#if __has_attribute(noipa)\n{theirs}\n#else\n{ours}\n#endif\n");
    let create = "int main(void) { xTaskCreate(large, \"t\", WORDS, 0, 0, 0); }";
    let sized = Firmware::tasks(&(only_gcc("#define WORDS 100", "#define WORDS 1000") + create));
    sized.gate("--stack-model model").expect(2).says("the size of its stack is not known");
    let afar = Firmware::tasks(&(only_gcc("enum { WORDS = 100 };", "enum { WORDS = 1000 };") + create));
    afar.gate("--stack-model model").says("is taken not to change the size of its stack");
    let copy = only_gcc("hook = other;", "");
    let copied = Firmware::tasks(&format!("Entry hook = small, other = large; int main(void) {{ {copy} hook(0); }}"));
    copied.gate("--stack-model model").expect(2).says("whose targets are not all known");
    let same =
        Firmware::tasks(&format!("#include <stdint.h>\n#define WORDS (UINT16_MAX / 64 + (int)(uintptr_t)0)\n{create}"));
    assert_eq!(entry(&same.gate("--stack-model model").expect(0), "large")["reasons"], json!([]));
}

#[test]
fn a_callback_that_a_library_may_keep_is_named() {
    let main = "void on_data(void (*)(int)), poll(void); static void got(int n) { USE(900); }
        int main(void) { on_data(got); poll(); }";
    let firmware = Firmware::new("gcc -O2", main, &[]);
    firmware.bench.write("model", "version 1\ncost on_data 16\ncost poll 2000\n");
    firmware.gate("--stack-model model").expect(0).says("`poll` is taken not to call back `got`");
    firmware.bench.write("model", "version 1\ncost on_data 16\ncost poll 2000\ncalls poll got\n");
    let stated = firmware.gate("--stack-model model").expect(0);
    assert!(bound(&stated, "main") > 2900 && entry(&stated, "main")["reasons"] == json!([]), "{stated}");
}

#[test]
fn structs_that_may_be_cast_to_each_other_are_named() {
    let main = "static void small(void) { USE(40); } static void large(void) { USE(900); }
        struct base { int kind; void (*run)(void); } first = { 0, small };
        struct derived { int kind; void (*run)(void); int more; } second = { 1, large };
        void *volatile any = &second;
        void finish(void) { second.run(); }
        int main(void) { struct derived *own = any; if (own->more) own->run(); ((struct base *)any)->run(); }";
    Firmware::new("gcc -O2", main, &[]).gate("").says("a field of `base`, which is taken never to be a cast `derived`");
}

#[test]
fn the_worse_of_two_builds_of_a_file_counts() {
    let main = "#ifdef __PIE__\n#define SIZE 900\n#else\n#define SIZE 100\n#endif\nint main(void) { USE(SIZE); }";
    let firmware = Firmware::new("gcc", main, &[]);
    let build = |flag| {
        let command = format!("gcc -O2 {flag} -c main.c -o main{flag}.o");
        json!({"directory": firmware.bench.path("."), "file": "main.c", "command": command})
    };
    firmware.bench.write("compile_commands.json", &json!([build("-fPIE"), build("-fPIC")]).to_string());
    assert!(bound(&firmware.gate("").expect(0), "main") >= 900);
}

#[test]
fn the_report_says_that_an_image_is_older_than_its_source() {
    let firmware = Firmware::new("gcc -O2", "int main(void) { USE(40); }", &[]).link("");
    firmware.bench.sh("touch -d yesterday image").expect(0);
    assert!(firmware.gate("image").expect(0).stdout.contains("main.c is newer than image"));
}

#[test]
fn an_estimate_blames_a_task_only_for_what_must_lie_in_memory() {
    let scalars: String = (0..70).map(|index| format!("long long v{index} = {index}; ")).collect();
    let main = format!(
        "static void busy(void *p) {{ {scalars} for (;;) {{}} }}
        static void deep(void *p) {{ for (;;) large(p); }}
        int main(void) {{ xTaskCreate(busy, \"b\", 128, 0, 1, 0); xTaskCreate(deep, \"d\", 128, 0, 1, 0); }}"
    );
    let outcome = Firmware::tasks(&main).bench.sh("coretrace-driver -p .").expect(0);
    assert!(!outcome.stdout.contains("`busy`"), "{outcome}");
    outcome.says("the task `deep` needs").says("cannot tell whether 1 stack will suffice");
}

#[test]
fn a_naked_function_may_hold_c_as_gcc_allows() {
    let main = "int main(void) { USE(400); } __attribute__((naked)) void Reset_Handler(void) { main(); }";
    let firmware = Firmware::new(M3, main, &[]).link_bare();
    assert!(bound(&firmware.gate("image"), "main") >= 400);
}

#[test]
fn the_interrupt_attribute_makes_a_handler_beside_those_with_the_usual_names() {
    let main = "void SysTick_Handler(void) { USE(100); } __attribute__((interrupt)) void on_key(void) { USE(900); }
        int main(void) { USE(40); }";
    let outcome = Firmware::new(M3, main, &[]).gate("");
    assert_eq!(entry(&outcome, "on_key")["kind"], "interrupt");
    assert!(entry(&outcome, "mainStack")["bytes"].as_u64().unwrap() > 1040, "{outcome}");
}

#[test]
fn a_pool_bounds_the_recursion_that_frees_its_elements() {
    let main = "struct buffer { struct buffer *original; void (*release)(struct buffer *); int more[4]; };
        STORAGE struct buffer memp_memory_FRAG_PBUF_base[5];
        __attribute__((noinline)) void pbuf_free(struct buffer *p) { volatile char b[200]; if (p->release) p->release(p); b[0] = 1; }
        static void ipfrag_free_pbuf_custom(struct buffer *p) { pbuf_free(p->original); p->release = 0; }
        int main(void) {
            static struct buffer packet;
            struct buffer *last = &packet;
            for (int i = 0; i < 5; i++) {
                memp_memory_FRAG_PBUF_base[i].original = last;
                last = &memp_memory_FRAG_PBUF_base[i];
                last->release = ipfrag_free_pbuf_custom;
            }
            pbuf_free(last);
            report_and_stop();
        }";
    let source = format!("{RAISE}{}", main.replace("STORAGE", ""));
    let firmware = Firmware::new(M3, &source, &["startup.c", "kernel.c"]).link_bare();
    let used = firmware.used("mainStack");
    assert!(used > 1200 && (used..used + 512).contains(&bound(&firmware.gate("image").expect(0), "mainStack")));
    // No run need go that deep.
    firmware.bench.sh("coretrace-driver stack -p . image --main-stack 1000").expect(0).says("warning");

    let elsewhere = Firmware::new(M3, &format!("{RAISE}{}", main.replace("STORAGE", "extern")), &[]);
    assert_eq!(entry(&elsewhere.gate(""), "main")["bound"], "unbounded");
}

#[test]
fn the_c_librarys_scanf_and_qsort_are_bounded_and_a_namesake_of_a_library_is_not() {
    let main = "#include \"kernel.h\"\n#include <stdio.h>\n#include <stdlib.h>
        static int rising(const void *a, const void *b) { USE(300); return *(int *)a - *(int *)b; }
        static void sort(void *p) {
            static int values[600];
            sscanf(\"7 9\", \"%d %x\", &values[0], &values[1]);
            for (int i = 2; i < 600; i++) values[i] = (values[i - 1] * 31 + i) % 1009;
            qsort(values, 600, sizeof *values, rising);
            report_and_stop();
        }
        __attribute__((noinline)) int pattern_match(int n) { return n > 1 ? pattern_match(n - 1) * pattern_match(n - 2) : 2; }
        int main(void) { xTaskCreate(sort, \"sort\", 600, 0, 0, 0); pattern_match(REGISTER(0x20000000) & 1) ? vTaskStartScheduler() : (void)0; }";
    let firmware = Firmware::new(M3, main, &["startup.c", "kernel.c"]).link_bare();
    let outcome = firmware.gate("image").expect(2).says("`qsort` is taken to be its library's");
    assert!(bound(&outcome, "task") >= firmware.used("sort"));
    assert_eq!(entry(&outcome, "main")["bound"], "unbounded");
}

#[test]
fn an_estimate_does_not_blame_a_task_for_a_hook_that_is_never_set() {
    let main = "struct { int id; Entry on_exit; } hooks; Entry volatile unused = large;
        void medium(void) { USE(600); }
        static void task(void *p) { for (;;) { OWN; if (hooks.on_exit) hooks.on_exit(p); } }
        int main(void) { SET; xTaskCreate(task, \"t\", 128, 0, 0, 0); return unused == 0; }";
    let firmware = Firmware::tasks(main);
    let scan = |set: &str, own: &str| {
        firmware.bench.sh(&format!("coretrace-driver -p . --fail-on=warning '-DSET={set}' '-DOWN={own}'"))
    };
    scan("", "").expect(0).says("an estimate cannot tell");
    scan("hooks.on_exit = large", "").expect(2).says("StackFrameTooLarge");
    scan("", "medium()").expect(2).says("StackFrameTooLarge");
}

#[test]
fn a_vendors_pointer_in_a_union_leads_to_what_the_image_holds() {
    let main = "union { void *data; void (*code)(void); } volatile slot; void (*vendor_hook(void))(void);
        int main(void) { CALL; report_and_stop(); }";
    let vendor =
        "static void hook(void) { volatile char b[900]; b[0] = 1; } void (*vendor_hook(void))(void) { return hook; }";
    let build = |call| {
        let mut firmware =
            Firmware::new(M3, &format!("{RAISE}{}", main.replace("CALL", call)), &["startup.c", "kernel.c"]);
        firmware.bench.write("vendor.c", vendor);
        firmware.sources.push("vendor.c");
        firmware.link_bare()
    };
    let firmware = build("slot.code = vendor_hook(); slot.code()");
    let outcome = firmware.gate("image").expect(0).says("taken not to lead into the C library");
    assert!(bound(&outcome, "main") > 900 && bound(&outcome, "mainStack") >= firmware.used("mainStack"));
    assert_eq!(entry(&firmware.gate(""), "main")["bound"], "atLeast");
    assert_eq!(entry(&build("vendor_hook()()").gate("image"), "main")["bound"], "atLeast");
}

#[test]
fn zephyrs_own_threads_are_tasks_and_its_handlers_are_no_callbacks() {
    let main =
        "void z_setup_new_thread(void *, void *, unsigned, Entry, void *, void *, void *, int, int, const char *);
        struct { void *argument; Entry handler; } _sw_isr_table[] = {{0, large}};
        struct thread { int id; Entry on_abort; } volatile thread; static char stack[512];
        static void first(void *p) { if (thread.on_abort) thread.on_abort(p); small(p); }
        void z_thread_entry(Entry entry) { entry(0); }
        int main(void) { z_setup_new_thread(0, stack, sizeof stack, first, 0, 0, 0, 0, 0, \"main\"); }";
    let firmware = Firmware::tasks(main);
    firmware.bench.write("model", "version 1\ncost z_setup* 0\n");
    let outcome = firmware.gate("--stack-model model").expect(0);
    assert!(bound(&outcome, "first") < 200 && entry(&outcome, "first")["stackSize"] == 512, "{outcome}");
}
