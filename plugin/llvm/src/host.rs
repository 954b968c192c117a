//! How the compiler finds and calls the plugin.

use crate::bridge::host::ffi;
use crate::edit::{Flow, Loop};
use crate::front_end::Declared;
use crate::read::Value;
use inkwell::module::Module;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

/// A pass over a module. It returns whether it changed anything, and must not unwind.
pub type Pass = fn(&Module) -> bool;

/// An option given as `-mllvm -NAME[=VALUE]`.
pub struct Flag {
    pub name: &'static str,
    pub help: &'static str,
}

impl Flag {
    /// Its value, which is empty if it was given bare.
    pub fn value(&self) -> Option<String> {
        let mut value = String::new();
        ffi::option_value(self.name, &mut value).then_some(value)
    }

    /// Its value as a yes or a no.
    pub fn switch(&self, default: bool) -> Result<bool, String> {
        match self.value().as_deref() {
            None => Ok(default),
            Some("" | "true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(other) => Err(format!("-{} takes `true` or `false`, not `{other}`", self.name)),
        }
    }
}

pub struct Plugin {
    pub flags: &'static [&'static [&'static Flag]],
    pub front_end: FrontEnd,
    /// Runs before optimisation.
    pub early: Pass,
    /// Runs on each loop of a function before it is unrolled, and must not unwind. The flow knows only evolutions.
    pub in_loop: fn(Value, &Flow, Loop) -> bool,
    /// Runs after inlining, before loops are vectorised.
    pub middle: Pass,
    /// Runs after optimisation.
    pub late: Pass,
}

/// What the reader of clang's syntax tree asks. None may unwind.
pub struct FrontEnd {
    /// No code comes of this compile, so the language may be extended.
    pub is_scan: fn() -> bool,
    /// Whether to generate the user's functions that nothing calls.
    pub wants_uncalled: fn() -> bool,
    pub is_system_header: fn(&str) -> bool,
    /// Whether this compile is only to read the declarations, for `save_declared`.
    pub saves_declared: fn() -> bool,
    pub save_declared: fn(&Declared),
}

static PLUGIN: OnceLock<&Plugin> = OnceLock::new();

/// Called by [`export_plugin!`] as the library loads. In the wrong compiler it touches nothing of LLVM's.
pub fn load(plugin: &'static Plugin) {
    if ffi::host_matches() && PLUGIN.set(plugin).is_ok() {
        plugin.flags.iter().copied().flatten().for_each(|flag| ffi::declare_option(flag.name, flag.help));
        crate::bridge::front_end::ffi::register_front_end();
    }
}

pub(crate) fn is_scan() -> bool {
    PLUGIN.get().is_some_and(|plugin| (plugin.front_end.is_scan)())
}

pub(crate) fn wants_uncalled() -> bool {
    PLUGIN.get().is_some_and(|plugin| (plugin.front_end.wants_uncalled)())
}

pub(crate) fn is_system_header(path: &str) -> bool {
    PLUGIN.get().is_some_and(|plugin| (plugin.front_end.is_system_header)(path))
}

pub(crate) fn saves_declared() -> bool {
    PLUGIN.get().is_some_and(|plugin| (plugin.front_end.saves_declared)())
}

pub(crate) fn save_declared(declared: &Declared) {
    if let Some(plugin) = PLUGIN.get() {
        (plugin.front_end.save_declared)(declared);
    }
}

/// # Safety
/// `module` is the live module that the calling pass was given.
pub(crate) unsafe fn run_stage(stage: ffi::Stage, module: *mut ffi::Module) -> bool {
    // SAFETY: the C API's handle is the C++ pointer. The compiler owns the module, so it is not dropped.
    let module = ManuallyDrop::new(unsafe { Module::new(module.cast()) });
    PLUGIN.get().is_some_and(|plugin| {
        let changed = match stage {
            ffi::Stage::Early => plugin.early,
            ffi::Stage::Middle => plugin.middle,
            _ => plugin.late,
        }(&module);
        // SAFETY: no handle outlives the pass.
        unsafe { crate::bridge::edit::ffi::bury_retired() };
        changed
    })
}

pub(crate) fn run_in_loop(function: &ffi::Value, flow: cxx::UniquePtr<ffi::Flow>, of: &ffi::Loop) -> bool {
    let flow = Flow(flow, std::marker::PhantomData);
    let changed = PLUGIN.get().is_some_and(|plugin| (plugin.in_loop)(Value(function), &flow, Loop(of)));
    // SAFETY: no handle outlives the pass.
    unsafe { crate::bridge::edit::ffi::bury_retired() };
    changed
}

/// Makes the calling `cdylib` a pass plugin.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:path) => {
        #[allow(unsafe_code, reason = "the loader's entry points")]
        const _: () = {
            unsafe extern "C" {
                fn coretrace_plugin_info();
            }

            // Options must exist before clang parses `-mllvm`, which is before it asks for the plugin's passes.
            #[used]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
            static LOAD: extern "C" fn() = {
                extern "C" fn load() {
                    $crate::host::load(&$plugin);
                }
                load
            };

            // A cdylib exports only Rust's symbols, and only C++ can fill a result whose size depends on the caller.
            #[unsafe(naked)]
            #[unsafe(export_name = "llvmGetPassPluginInfo")]
            extern "C" fn plugin_info() {
                #[cfg(target_arch = "x86_64")]
        core::arch::naked_asm!("jmp {}", sym coretrace_plugin_info);
                #[cfg(target_arch = "aarch64")]
        core::arch::naked_asm!("b {}", sym coretrace_plugin_info);
            }
        };
    };
}
