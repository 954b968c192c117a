//! The IR as text, for people to read.
//!
//! `%3` is an instruction's value, `$x` a variable, `&x` a slot's address, `#0` a parameter and `@f` a symbol.

use crate::{
    Declaration, Function, Global, Inst, Location, Module, Op, Operand, Order, Scalar, SymbolId, SymbolKind, Template,
    Terminator, TypeId, TypeKind,
};
use std::fmt::{self, Debug, Display, Formatter, from_fn};

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A variant's name and fields, in lower case.
fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// The words whose conditions hold, each after a space.
fn marks<const N: usize>(marks: [(bool, &str); N]) -> String {
    marks.iter().filter(|(holds, _)| *holds).flat_map(|(_, mark)| [" ", mark]).collect()
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Scalar::Int(bits) => write!(f, "i{bits}"),
            Scalar::Pointer => f.write_str("ptr"),
            Scalar::Float(bytes) => write!(f, "f{}", u32::from(bytes) * 8),
            Scalar::Aggregate(bytes) => write!(f, "aggregate{bytes}"),
            Scalar::Other(bytes) => write!(f, "other{bytes}"),
        }
    }
}

impl Display for Declaration {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let parameters = self.parameters.map_or("?".to_owned(), |count| count.to_string());
        let marks = marks([(self.variadic, "variadic"), (self.system, "system")]);
        write!(f, "{parameters} parameters in {} arguments{marks}", self.arguments)?;
        self.promises.iter().try_for_each(|promise| write!(f, "; {promise:?}"))
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "module {:?} in {:?} for {}", self.source, self.directory, self.target.triple)?;
        for (id, file) in self.files.iter() {
            writeln!(f, "file {} {:?}{}", id.0, file.path, marks([(file.system, "system")]))?;
        }
        for (id, ty) in self.types.iter() {
            if let TypeKind::Struct { fields, .. } = &ty.kind {
                let fields = fields.iter().map(|field| {
                    let count = field.counted_by.map(|count| format!(" {}", word(count))).unwrap_or_default();
                    format!("+{} {}: {}{count}", field.offset, field.name, self.ty(field.ty))
                });
                writeln!(f, "type {} of {} bytes {{ {} }}", self.ty(id), ty.size, list(fields))?;
            }
        }
        for &constructor in &self.constructors {
            writeln!(f, "constructor @{}", self.symbols[constructor].name)?;
        }
        for skipped in &self.skipped {
            writeln!(f, "skipped @{}: {}", self.symbols[skipped.symbol].name, skipped.reason)?;
        }
        for Template { name, location } in &self.templates {
            writeln!(f, "template {name} in {}:{}", self.files[location.file].path, location.line)?;
        }
        for symbol in self.symbols.values() {
            if let Some(declaration) = &symbol.declaration {
                writeln!(f, "declared @{}: {declaration}", symbol.name)?;
            }
        }
        self.symbols.ids().try_for_each(|id| self.dump(id).fmt(f))
    }
}

impl Module {
    /// One symbol as text, with its body or contents.
    pub fn dump(&self, id: SymbolId) -> impl Display {
        let symbol = &self.symbols[id];
        from_fn(move |f| {
            let gap = if symbol.body().is_some() { "\n" } else { "" };
            write!(
                f,
                "{gap}@{}: {}{}",
                symbol.name,
                word(symbol.linkage),
                marks([(symbol.address_taken, "address-taken")])
            )?;
            match &symbol.kind {
                SymbolKind::Alias(target) => writeln!(f, " alias of @{}", self.symbols[*target].name),
                SymbolKind::Global(global) => self.write_global(f, global),
                SymbolKind::Function { attributes: it, body } => {
                    let promises = marks([
                        (it.no_return, "no-return"),
                        (it.no_throw, "no-throw"),
                        (it.read_only, "read-only"),
                        (it.returns_twice, "returns-twice"),
                        (it.interrupt, "interrupt"),
                    ]);
                    write!(f, "{promises} function")?;
                    match body {
                        Some(function) => Body { module: self, function }.fmt(f),
                        None => writeln!(f),
                    }
                }
            }
        })
    }

    fn ty(&self, id: TypeId) -> String {
        let ty = &self.types[id];
        match &ty.kind {
            TypeKind::Int => format!("i{}", ty.size.saturating_mul(8)),
            TypeKind::Float => format!("f{}", ty.size.saturating_mul(8)),
            TypeKind::Pointer => "ptr".into(),
            TypeKind::Array { element, count } => format!("[{count} x {}]", self.ty(*element)),
            TypeKind::Struct { name, .. } if !name.is_empty() => name.clone(),
            TypeKind::Struct { .. } => format!("literal.{}", id.0),
            TypeKind::Opaque => format!("opaque{}", ty.size),
        }
    }

    fn address(&self, symbol: SymbolId, offset: i64) -> String {
        let name = &self.symbols[symbol].name;
        if offset == 0 { format!("@{name}") } else { format!("@{name}{offset:+}") }
    }

    fn write_global(&self, f: &mut Formatter, global: &Global) -> fmt::Result {
        let kind = marks([(global.constant, "constant"), (global.thread_local, "thread-local")]);
        write!(f, "{kind} global {:?} {}", global.name, self.ty(global.ty))?;
        if let Some(first) = &global.initializer {
            write!(f, " = \"{}\"{}", first.bytes.escape_ascii(), marks([(first.partial, "partial")]))?;
            for address in &first.addresses {
                write!(f, ", +{} {}", address.at, self.address(address.symbol, address.offset))?;
            }
        }
        writeln!(f)
    }
}

struct Body<'a> {
    module: &'a Module,
    function: &'a Function,
}

impl Display for Body<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let function = self.function;
        let parameters =
            function.parameters.iter().map(|it| format!("{}: {} {}", it.name, it.scalar, word(it.passing)));
        write!(f, "({})", list(parameters.chain(function.variadic.then(|| "...".into()))))?;
        function.result.map_or(Ok(()), |result| write!(f, " -> {result}"))?;
        writeln!(f, " in {}:{}", self.module.files[function.location.file].path, function.location.line)?;
        for (id, variable) in function.variables.iter() {
            let sign = marks([(variable.signed == Some(true), "signed"), (variable.signed == Some(false), "unsigned")]);
            writeln!(f, "  variable ${}.{}: {}{sign}", variable.name, id.0, variable.scalar)?;
        }
        for (id, slot) in function.slots.iter() {
            writeln!(f, "  slot &{}.{}: {}", slot.name, id.0, self.module.ty(slot.ty))?;
        }
        for (id, block) in function.blocks.iter() {
            writeln!(f, " b{}:", id.0)?;
            for id in block.insts() {
                let Inst { op, scalar, location } = &function.insts[id];
                let result = scalar.map(|scalar| format!("%{}: {scalar} = ", id.0)).unwrap_or_default();
                self.line(f, result + &self.op(op), *location)?;
            }
            self.line(f, self.terminator(&block.terminator), block.location)?;
        }
        Ok(())
    }
}

impl Body<'_> {
    fn line(&self, f: &mut Formatter, text: String, at: Location) -> fmt::Result {
        let file = if at.file == self.function.location.file { String::new() } else { format!("file {} ", at.file.0) };
        writeln!(f, "    {text:<64} ; {file}{}:{}", at.line, at.column)
    }

    fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Inst(id) => format!("%{}", id.0),
            Operand::Parameter(index) => format!("#{index}"),
            Operand::Slot(id) => format!("&{}.{}", self.function.slots[id].name, id.0),
            Operand::Int(number) => number.to_string(),
            Operand::Float(bits) => format!("{:?}", f64::from_bits(bits)),
            Operand::Symbol(symbol, offset) => self.module.address(symbol, offset),
            Operand::Unknown => "?".into(),
        }
    }

    fn op(&self, op: &Op) -> String {
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.operand(operand)));
        let all = operands.join(", ");
        let variable = |id: crate::VariableId| format!("${}.{}", self.function.variables[id].name, id.0);
        let ordered =
            |name: &str, order| if order == Order::Plain { name.into() } else { format!("{name} {}", word(order)) };
        let module = self.module;
        match *op {
            Op::Get(id) => format!("get {}", variable(id)),
            Op::Set(id, _) => format!("set {}, {all}", variable(id)),
            Op::Unset(id) => format!("unset {}", variable(id)),
            Op::Phi(ref incoming) => {
                format!(
                    "phi {}",
                    list(incoming.iter().zip(operands).map(|((from, _), it)| format!("b{} {it}", from.0)))
                )
            }
            Op::Load { order, .. } => format!("{} {all}", ordered("load", order)),
            Op::Store { scalar, order, .. } => format!("{} {scalar} {all}", ordered("store", order)),
            Op::Exchange { scalar, order, .. } => format!("{} {scalar} {all}", ordered("exchange", order)),
            Op::Assume(_) => format!("assume {all}"),
            Op::Fence(order) => ordered("fence", order),
            Op::Field { ty, index, .. } => match module.field(ty, index).filter(|field| !field.name.is_empty()) {
                Some(field) => format!("field {all}, {}::{}", module.ty(ty), field.name),
                None => format!("field {all}, {}::{index}", module.ty(ty)),
            },
            Op::Element { element, count: Some(count), .. } => {
                format!("element {all} of [{count} x {}]", module.ty(element))
            }
            Op::Element { element, .. } => format!("element {all} of {}", module.ty(element)),
            Op::Allocate { element, ref name, is_array, .. } => {
                format!("allocate{} {name:?} {all} x {}", marks([(is_array, "array")]), module.ty(element))
            }
            Op::Begin(slot) => format!("begin {}", self.operand(Operand::Slot(slot))),
            Op::End(slot) => format!("end {}", self.operand(Operand::Slot(slot))),
            Op::Binary { op, signed, .. } => format!("{}{} {all}", word(op), marks([(signed, "signed")])),
            Op::Compare { predicate, bits, .. } => format!("{} i{bits} {all}", word(predicate)),
            Op::Cast { cast, from, .. } => format!("{} {from} {all}", word(cast)),
            Op::FloatBinary { op, .. } => format!("float {} {all}", word(op)),
            Op::FloatCompare { predicate, .. } => format!("float {} {all}", word(predicate)),
            Op::Select { .. } => format!("select {all}"),
            Op::Extract { offset, .. } => format!("extract {all} at {offset}"),
            Op::Insert { offset, scalar, .. } => format!("insert {scalar} {all} at {offset}"),
            Op::Call(ref call) => {
                format!("call {}({}){}", operands[0], list(&operands[1..]), marks([(call.no_return, "no-return")]))
            }
            Op::LandingPad => "landingpad".into(),
            Op::Unknown { writes, .. } => format!("unknown{} ({all})", marks([(writes, "writes")])),
        }
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        let mut targets = Vec::new();
        terminator.for_each_successor(|target| targets.push(format!("b{}", target.0)));
        let name = match terminator {
            Terminator::Jump(_) => "jump",
            Terminator::Branch { .. } => "branch",
            Terminator::Switch { cases, .. } => {
                targets.iter_mut().zip(cases).for_each(|(target, (value, _))| *target = format!("{value} {target}"));
                "switch"
            }
            Terminator::Invoke { .. } => "invoke",
            Terminator::AnyOf(_) => "anyof",
            Terminator::Return(_) => "return",
            Terminator::Resume => "resume",
            Terminator::Unreachable => "unreachable",
        };
        let parts = terminator.operand().map(|value| self.operand(value)).into_iter().chain(targets);
        format!("{name} {}", list(parts))
    }
}
