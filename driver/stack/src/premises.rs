//! What the targets of pointers take for granted, found where it applies so that the report can name it.

use crate::Input;
use crate::code::Statement;
use crate::constants::Reader;
use crate::link::{Id, Linked};
use crate::model::stem;
use crate::pointers::Pointers;
use coretrace_finding::words::bare_name;
use coretrace_ir::{InstId, Linkage, Op, Operand, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Premises {
    /// For calls through pointers. Each goes on from the caller's name.
    pub of_calls: FxHashMap<(Id, InstId), Vec<String>>,
    /// Functions that a library may keep, each with the function that is given it, unless it lies in a struct.
    pub kept: Vec<(Id, Option<Id>)>,
    /// A function of the user's or a vendor's whose code is not read.
    pub unread: Option<String>,
    /// The place of some code that only the build's compiler sees.
    pub unseen: Option<String>,
}

pub fn unseen_statements<'a>(input: &Input<'a>) -> impl Iterator<Item = &'a Statement> {
    let code = input.generated.iter().flat_map(|generated| generated.code.iter().flatten());
    code.flat_map(|code| &code.unseen_uses.statements)
}

impl Premises {
    pub fn find(linked: &Linked, pointers: &Pointers, input: &Input, creators: &[Option<usize>]) -> Self {
        let in_image: FxHashSet<_> = input.image.iter().flat_map(|image| image.names()).collect();
        let is_unread = |&id: &Id| {
            linked.body(id).is_none()
                && linked.entities[id].symbol.declaration.as_ref().is_some_and(|it| !it.system)
                && input.image.is_none_or(|image| image.is_hosted && !in_image.contains(stem(linked.name(id))))
        };
        let assembly = input.assembly.filter(|_| input.image.is_none()).map(|_| "assembly".to_owned());
        let unread = linked.ids().find(is_unread).map(|id| format!("`{}`", bare_name(linked.name(id)))).or(assembly);
        let unseen = unseen_statements(input).next().map(|it| format!("{}:{}", it.file, it.lines.start()));
        let mut premises = Self { kept: kept(linked, pointers, creators), unread, unseen, ..Self::default() };
        premises.note_calls(linked, pointers);
        premises
    }

    fn note_calls(&mut self, linked: &Linked, pointers: &Pointers) {
        // The calls of fields, by the offset and the arguments' types, and then by the struct.
        let mut fields: FxHashMap<_, BTreeMap<&str, Vec<_>>> = FxHashMap::default();
        for (&caller, sites) in &pointers.calls {
            let Some(reader) = linked.body(caller).map(|body| Reader::new(linked, caller, body)) else { continue };
            for (inst, site) in sites {
                let (call, premises) =
                    (linked.call_at(caller, *inst), self.of_calls.entry((caller, *inst)).or_default());
                if let Some(place) = &self.unseen {
                    premises
                        .push(format!("calls a pointer, which code that only GCC sees ({place}) is taken not to set"));
                }
                let Some(&Op::Load { address, .. }) = reader.op(reader.origin(call.callee)) else { continue };
                if let Some((unread, global)) = self.unread.as_ref().zip(exported_root(linked, &reader, address)) {
                    let name = bare_name(linked.name(global));
                    premises.push(format!(
                        "calls `{name}`, which code that is not read, such as {unread}, is taken not to set"
                    ));
                }
                if let Some(&Op::Field { ty, index, .. }) = reader.op(address)
                    && let TypeKind::Struct { name, fields: members } = &reader.module.types[ty].kind
                    && let Some(name) = name.strip_prefix("struct.")
                    && reader.in_constant(address).is_none()
                {
                    let arguments: Vec<_> = call.arguments.iter().map(|argument| argument.1).collect();
                    let offsets: Vec<_> = members[..=index as usize].iter().map(|member| member.offset).collect();
                    let calls = fields.entry((offsets, arguments)).or_default().entry(name).or_default();
                    calls.push(((caller, *inst), &site.targets));
                }
            }
        }
        // Structs that begin alike may be read as each other.
        for structs in fields.values() {
            for (own, calls) in structs {
                for (call, targets) in calls {
                    let has_more = |calls: &Vec<(_, &std::rc::Rc<[Id]>)>| {
                        calls.iter().any(|other| other.1.iter().any(|id| targets.binary_search(id).is_err()))
                    };
                    if let Some((other, _)) = structs.iter().find(|other| other.0 != own && has_more(other.1)) {
                        let text = format!("calls a field of `{own}`, which is taken never to be a cast `{other}`");
                        self.of_calls.entry(*call).or_default().push(text);
                    }
                }
            }
        }
    }
}

/// The exported variable that an address lies in, or is reached from.
fn exported_root(linked: &Linked, reader: &Reader, mut address: Operand) -> Option<Id> {
    for _ in 0..reader.function.insts.len() {
        address = reader.origin(reader.function.root(address));
        match (address, reader.op(address)) {
            (_, Some(&Op::Load { address: holder, .. })) => address = holder,
            (_, Some(Op::Field { .. } | Op::Element { .. })) => {}
            (Operand::Symbol(symbol, _), _) => {
                let id = linked.resolve(reader.id, symbol);
                let symbol = linked.entities[id].symbol;
                return (symbol.linkage != Linkage::Internal && !symbol.global()?.constant).then_some(id);
            }
            _ => break,
        }
    }
    None
}

fn kept(linked: &Linked, pointers: &Pointers, creators: &[Option<usize>]) -> Vec<(Id, Option<Id>)> {
    let keeps = |library: Id| creators[library].is_none() && !crate::graph::is_known_to_call(linked.name(library));
    let handed = pointers.handed.iter().filter(|entry| keeps(*entry.0));
    let mut kept: Vec<_> = handed.flat_map(|(&to, all)| all.iter().map(move |&id| (id, Some(to)))).collect();
    let called = pointers.calls.values().flatten().flat_map(|call| call.1.targets.iter());
    let explained: FxHashSet<_> =
        called.chain(pointers.starts.values().chain(pointers.handed.values()).flatten()).collect();
    // One without parameters is taken for a handler.
    let is_callback = |id: &&Id| linked.body(**id).is_some_and(|body| !body.parameters.is_empty());
    kept.extend(pointers.escaped.iter().filter(|id| !explained.contains(id)).filter(is_callback).map(|&id| (id, None)));
    kept.sort_unstable();
    kept
}
