//! Where a program starts threads and tasks, and with what stacks.

use super::arguments::{Site, Source, Wanted};
use super::kernel::Kernel;
use crate::constants::{Known, read, string};
use crate::link::{Id, Linked};
use crate::model::{Fact, Model};
use crate::pointers::Pointers;
use coretrace_ir::{InstId, Op, Operand};

/// How many wrappers up the arguments of a creation are sought.
const WRAPPERS: u32 = 4;

#[derive(Clone, Copy)]
enum Size {
    /// In units of so many bytes.
    Units(Source, u64),
    /// In FreeRTOS's units.
    Depth(Source),
    /// In the `pthread_attr_t` that this argument points to.
    PosixAttributes(usize),
}

/// A function that starts a thread or a task.
#[derive(Clone, Copy)]
pub struct Creator {
    entry: Source,
    name: Source,
    size: Size,
    /// The stack's memory.
    buffer: Source,
    /// `None` for an interface that several kernels have.
    kernel: Option<Kernel>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Start {
    /// `None` where it cannot be told.
    pub function: Option<Id>,
    pub size: Option<u64>,
    /// The bytes of the array that is given for the stack.
    pub buffer: Option<u64>,
    /// The program gives it a size, and does not leave that to the operating system.
    pub is_sized: bool,
    pub name: Option<String>,
    pub kernel: Kernel,
    /// The call that creates it.
    pub at: Option<(Id, InstId)>,
}

const POSIX_SETTERS: [&str; 2] = ["pthread_attr_setstacksize", "pthread_attr_setstack"];

/// The entry, the size, the name and the buffer, each with a value for every row of a table.
type Columns = [Vec<Known>; 4];
const WANTED: [Wanted; 4] = [Wanted::Value, Wanted::Value, Wanted::Value, Wanted::Room];

impl Creator {
    pub fn named(name: &str, model: &Model) -> Option<Self> {
        use Source::{Argument, Member, None as Absent};
        let mut stated = model.all(name, |fact| match *fact {
            Fact::Creates { entry, size, unit } => {
                Some((Argument(entry), Absent, Size::Units(Argument(size), unit), Absent, None))
            }
            _ => None,
        });
        let (hosted, free_rtos) = (Some(Kernel::Hosted), Some(Kernel::FreeRtos));
        let pointer = |argument, words| Member(argument, words, None);
        let count = |argument, words| Member(argument, words, Some(4));
        let known = || {
            Some(match name.trim_start_matches("MPU_") {
                "pthread_create" => (Argument(2), Absent, Size::PosixAttributes(1), Absent, hosted),
                "thrd_create" => (Argument(1), Absent, Size::Units(Absent, 1), Absent, hosted),
                "k_thread_create" | "z_impl_k_thread_create" => {
                    (Argument(3), Absent, Size::Units(Argument(2), 1), Argument(1), Some(Kernel::Zephyr))
                }
                "z_setup_new_thread" => {
                    (Argument(3), Argument(9), Size::Units(Argument(2), 1), Argument(1), Some(Kernel::Zephyr))
                }
                "_tx_thread_create" | "_txe_thread_create" => {
                    (Argument(2), Argument(1), Size::Units(Argument(5), 1), Argument(4), Some(Kernel::ThreadX))
                }
                "osThreadNew" => (Argument(0), pointer(2, 0), Size::Units(count(2, 5), 1), pointer(2, 4), None),
                // As ST lays it out over FreeRTOS. With another layout no function is found there.
                "osThreadCreate" => (pointer(0, 1), pointer(0, 0), Size::Depth(count(0, 4)), Absent, None),
                name if name.starts_with("xTaskCreateRestricted") => {
                    (pointer(0, 0), pointer(0, 1), Size::Depth(count(0, 2)), pointer(0, 5), free_rtos)
                }
                name if name.starts_with("xTaskCreate") => {
                    let buffer = if name.contains("Static") { Argument(5) } else { Absent };
                    (Argument(0), Argument(1), Size::Depth(Argument(2)), buffer, free_rtos)
                }
                _ => return None,
            })
        };
        let (entry, name, size, buffer, kernel) = stated.next().or_else(known)?;
        Some(Self { entry, name, size, buffer, kernel })
    }

    /// For each entity, whether it is one.
    pub fn all(linked: &Linked, model: &Model) -> Vec<Option<Self>> {
        linked.ids().map(|id| Self::of(linked, id, model)).collect()
    }

    pub fn of(linked: &Linked, id: Id, model: &Model) -> Option<Self> {
        linked.is_function(id).then(|| Self::named(linked.name(id), model))?
    }

    /// The argument that is the function to run.
    pub fn entry_argument(self) -> Option<usize> {
        if let Source::Argument(index) = self.entry { Some(index) } else { None }
    }
}

/// `underlying` is the kernel under any portable interface.
pub fn starts(linked: &Linked, pointers: &Pointers, creators: &[Option<Creator>], underlying: Kernel) -> Vec<Start> {
    let mut starts = Vec::new();
    let is_creator = |id: Id| creators[id].is_some();
    let sets_sizes = POSIX_SETTERS.iter().any(|name| linked.find(name).is_some());
    // Zephyr starts the threads of `K_THREAD_DEFINE` there, and those are found by their variables.
    let is_kernels = |id: Id| is_creator(id) || linked.name(id) == "z_init_static_threads";
    let calls_one = |id: Id| linked.calls()[id].iter().any(|call| is_creator(call.1));
    for caller in linked.ids().filter(|&caller| calls_one(caller) && !is_kernels(caller)) {
        for (inst, creator) in linked.calls()[caller].iter().filter_map(|&(inst, to)| Some((inst, creators[to]?))) {
            let site = Site::new(linked, (caller, inst), &is_creator);
            let kernel = creator.kernel.unwrap_or(underlying);
            let (sizes, unit, is_sized) = match creator.size {
                Size::Units(source, unit) => (site.read(source, Wanted::Value), unit, kernel != Kernel::Hosted),
                Size::Depth(source) => (site.read(source, Wanted::Value), stack_word(linked, caller), true),
                Size::PosixAttributes(index) => {
                    let attributes = site.argument(index);
                    (posix_size(linked, &site, attributes, inst), 1, sets_sizes && attributes != Operand::Int(0))
                }
            };
            let [entries, names] = [creator.entry, creator.name].map(|source| site.read(source, Wanted::Value));
            let columns = [entries, sizes, names, site.read(creator.buffer, Wanted::Room)];
            for (at, [entry, size, name, buffer]) in lift(linked, (caller, inst), columns, WRAPPERS, &is_creator) {
                let bytes = |value, unit| {
                    if let Known::Number(count @ 1..) = value { (count as u64).checked_mul(unit) } else { None }
                };
                let (size, buffer, name) = (bytes(size, unit), bytes(buffer, 1), string(linked, name));
                let start =
                    |function| Start { function, size, buffer, is_sized, name: name.clone(), kernel, at: Some(at) };
                let reaching = pointers.starts.get(&(caller, inst)).map_or(&[][..], Vec::as_slice);
                match entry {
                    Known::Address(function, 0) if linked.is_function(function) => starts.push(start(Some(function))),
                    Known::Number(0) if creator.entry_argument().is_some() => {}
                    _ if !reaching.is_empty() => starts.extend(reaching.iter().copied().map(Some).map(start)),
                    // A wrapper that nothing calls.
                    _ if !is_used(linked, at.0) => {}
                    _ => starts.push(start(None)),
                }
            }
        }
    }
    starts.extend(linked.ids().filter_map(|id| declared_thread(linked, id)));
    starts.sort();
    starts.dedup_by_key(|start| (start.function, start.size, start.buffer, start.is_sized));
    starts
}

fn is_used(linked: &Linked, function: Id) -> bool {
    linked.entities[function].address_taken
        || linked.body(function).is_some_and(|body| body.parameters.is_empty())
        || linked.name(function) == "main"
        || linked.calls().items().iter().any(|call| call.1 == function)
}

/// Whether the program is built on ESP-IDF, which has no Arm processor.
pub fn is_esp_idf(linked: &Linked) -> bool {
    let marks = ["app_main", "xTaskCreatePinnedToCore", "xTaskCreateStaticPinnedToCore"];
    let is_arm = |id| crate::code::Isa::of(&linked.module(id).target.triple) == crate::code::Isa::Arm;
    marks.iter().filter_map(|name| linked.find(name)).any(|id| !is_arm(id))
}

/// FreeRTOS counts in words of the machine, but its port in ESP-IDF and those for 8-bit machines count in bytes.
fn stack_word(linked: &Linked, user: Id) -> u64 {
    let target = &linked.module(user).target;
    if is_esp_idf(linked) || target.triple.starts_with("avr") { 1 } else { target.pointer_bytes.into() }
}

/// The size that the creating function last gave these attributes.
fn posix_size(linked: &Linked, site: &Site, attributes: Operand, creation: InstId) -> Vec<Known> {
    let reader = &site.reader;
    let object = |pointer| match reader.op(reader.origin(pointer)) {
        Some(&Op::Element { base, index: Operand::Int(0), .. }) => base,
        _ => reader.origin(pointer),
    };
    let setter = |&(inst, callee): &(InstId, Id)| {
        let arguments = &linked.call_at(reader.id, inst).arguments;
        let is_same = || object(arguments[0].0) == object(attributes);
        (inst < creation && POSIX_SETTERS.contains(&linked.name(callee)) && arguments.len() > 1 && is_same())
            .then(|| reader.values(arguments[arguments.len() - 1].0))
    };
    linked.calls()[reader.id].iter().rev().find_map(setter).unwrap_or(vec![Known::Unknown])
}

/// The rows of the columns. Where a wrapper passes its own parameters on, those of each call of the wrapper.
fn lift(
    linked: &Linked,
    at: (Id, InstId),
    columns: Columns,
    depth: u32,
    is_creator: &dyn Fn(Id) -> bool,
) -> Vec<((Id, InstId), [Known; 4])> {
    let passes_on = [0, 1, 3].into_iter().any(|column| matches!(columns[column][..], [only] if only.is_passed_in()));
    let mut rows = Vec::new();
    for (caller, _) in linked.functions().filter(|_| passes_on && depth > 0) {
        for &(inst, _) in linked.calls()[caller].iter().filter(|call| call.1 == at.0) {
            let site = Site::new(linked, (caller, inst), is_creator);
            let read = |index: u32, column: usize| site.read(Source::Argument(index as usize), WANTED[column]);
            let passed = |column: usize| match columns[column][..] {
                [Known::Parameter(index)] => read(index, column),
                [Known::Scaled(index, scale)] => read(index, column).into_iter().map(|it| scale.apply(it)).collect(),
                _ => columns[column].clone(),
            };
            rows.extend(lift(linked, (caller, inst), std::array::from_fn(passed), depth - 1, is_creator));
        }
    }
    if rows.is_empty() || linked.entities[at.0].address_taken {
        let count = columns[0].len().max(columns[1].len());
        let cell = |column: &Vec<Known>, row: usize| match column.len() {
            1 => column[0],
            length if length == count => column[row],
            _ => Known::Unknown,
        };
        rows.extend((0..count).map(|row| (at, columns.each_ref().map(|column| cell(column, row)))));
    }
    rows
}

/// Whether the C++ library runs this function for a `std::thread`.
pub fn is_standard_thread(symbol: &str) -> bool {
    symbol.starts_with("_ZNSt6thread11_State_impl") && symbol.ends_with("6_M_runEv")
}

/// A thread of Zephyr's `K_THREAD_DEFINE`.
fn declared_thread(linked: &Linked, id: Id) -> Option<Start> {
    let symbol = linked.name(id);
    let (name, word) = (symbol.strip_prefix("_k_thread_data_")?, linked.module(id).target.pointer_bytes);
    match [(2, 4), (3, word)].map(|(index, bytes)| read(linked, id, index * i64::from(word), bytes)) {
        [Known::Number(size), Known::Address(function, 0)] if linked.is_function(function) => Some(Start {
            size: Some(size as u64),
            name: Some(name.to_owned()),
            ..Start::of(Some(function), Kernel::Zephyr)
        }),
        _ => None,
    }
}

impl Start {
    /// One whose creation is not in sight.
    pub fn of(function: Option<Id>, kernel: Kernel) -> Self {
        Self { function, size: None, buffer: None, is_sized: kernel != Kernel::Hosted, name: None, kernel, at: None }
    }
}
