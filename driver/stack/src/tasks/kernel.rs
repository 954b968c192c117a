//! What the processor and each kernel put on a task's stack, beyond the task's own frames.

use crate::code::Machine;
use crate::graph::Context;

/// The GNU C library keeps its own data at the top of a thread's stack, under the frames that start the thread.
const GLIBC_THREAD_DATA: u64 = 4608;
/// What FreeRTOS's check for overflow reads at the bottom. ThreadX's takes no more.
const CHECKED_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kernel {
    /// The operating system keeps a thread's registers elsewhere.
    Hosted,
    Zephyr,
    ThreadX,
    /// FreeRTOS and its like, which save all registers on the task's stack.
    FreeRtos,
}

impl Machine {
    /// What a Cortex-M pushes: eight words, or 26 with the FPU, and one that keeps the stack aligned. Secure code that
    /// is interrupted from outside also has the other registers pushed.
    pub(crate) fn exception_frame(self) -> u64 {
        let secure = if self.secure { 10 + if self.fpu { 16 } else { 0 } } else { 0 };
        4 * (if self.fpu { 26 } else { 8 } + secure + 1)
    }
}

impl Kernel {
    /// The one under a portable interface, such as CMSIS-RTOS.
    pub fn underlying(context: &Context) -> Self {
        let kernels = [Self::ThreadX, Self::Zephyr];
        kernels
            .into_iter()
            .find(|kernel| kernel.shell().is_some_and(|name| context.has(name)))
            .unwrap_or(Self::FreeRtos)
    }

    /// The function that calls each task's entry.
    pub fn shell(self) -> Option<&'static str> {
        match self {
            Self::Zephyr => Some("z_thread_entry"),
            Self::ThreadX => Some("_tx_thread_shell_entry"),
            Self::Hosted | Self::FreeRtos => None,
        }
    }

    /// On a Cortex-M, the most that any port of the kernel pushes under the exception frame: r4 to r11 and the return
    /// code, and with an FPU s16 to s31. On Armv8-M FreeRTOS adds the stack limit, the control register and the secure
    /// context, and on Armv8.1-M the key of pointer authentication.
    pub fn saved_registers(self, machine: Machine) -> u64 {
        let common = 9 + if machine.fpu { 16 } else { 0 };
        4 * match self {
            Self::Hosted | Self::Zephyr => 0,
            Self::ThreadX => common,
            Self::FreeRtos => common + if machine.version_8 { 3 } else { 0 } + if machine.version_8_1 { 4 } else { 0 },
        }
    }

    /// Both kernels start from the last word or byte of the stack, and round down.
    pub fn lost_to_alignment(self, machine: Machine) -> u64 {
        match self {
            Self::Hosted | Self::Zephyr => 0,
            Self::ThreadX | Self::FreeRtos => machine.isa.stack_alignment(),
        }
    }

    /// The thread-local storage that lies in the stack.
    pub fn storage(self, context: &Context) -> u64 {
        let linked = context.linked;
        let size = |id: usize| {
            let global = linked.entities[id].symbol.global().filter(|global| global.thread_local)?;
            Some(linked.module(id).types[global.ty].size.next_multiple_of(16))
        };
        let own = || linked.ids().filter_map(size).fold(0, u64::saturating_add);
        match self {
            Self::Hosted if linked.modules.iter().any(|module| module.target.triple.ends_with("gnu")) => {
                own().saturating_add(GLIBC_THREAD_DATA)
            }
            Self::Hosted | Self::Zephyr => own(),
            Self::ThreadX | Self::FreeRtos => 0,
        }
    }

    /// What must stay untouched, or the kernel's own check reports an overflow.
    pub fn checked_bytes(self, context: &Context) -> u64 {
        let is_checked = match self {
            Self::FreeRtos => context.has("vApplicationStackOverflowHook"),
            Self::ThreadX => context
                .linked
                .find("_tx_thread_stack_error_handler")
                .is_some_and(|handler| context.linked.calls().items().iter().any(|call| call.1 == handler)),
            Self::Hosted | Self::Zephyr => false,
        };
        if is_checked { CHECKED_BYTES } else { 0 }
    }
}
