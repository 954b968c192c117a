//! Operands as the user wrote them.

use super::{Body, Program};
use coretrace_ir::{Binary, Call, Declaration, Op, Operand, Passing, Predicate, Scalar, TypeKind};

/// Longer expressions are left unnamed.
const LONGEST_NAME: usize = 60;
const DEEPEST: u8 = 10;
/// What C libraries expand `errno` to a call of.
const ERRNO: [&str; 4] = ["__errno_location", "__errno", "__error", "_errno"];

#[derive(Clone, Copy)]
pub struct Namer<'a> {
    program: &'a Program<'a>,
    body: Body<'a>,
    depth: u8,
}

fn named(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.to_owned())
}

impl<'a> Namer<'a> {
    pub fn new(program: &'a Program<'a>, body: Body<'a>) -> Self {
        Self { program, body, depth: 0 }
    }

    fn inner(self) -> Option<Self> {
        (self.depth < DEEPEST).then_some(Self { depth: self.depth + 1, ..self })
    }

    fn op(self, operand: Operand) -> Option<&'a Op> {
        if let Operand::Inst(inst) = operand { Some(&self.body.function.insts[inst].op) } else { None }
    }

    fn is_place(self, operand: Operand) -> bool {
        matches!(operand, Operand::Slot(_) | Operand::Symbol(..))
            || matches!(self.op(operand), Some(Op::Field { .. } | Op::Element { .. }))
            || self.is_subscript(operand)
    }

    /// It is the reference that an `operator[]` returns.
    fn is_subscript(self, operand: Operand) -> bool {
        matches!(operand, Operand::Inst(inst) if self.body.function.insts[inst].scalar == Some(Scalar::Pointer))
            && matches!(self.op(operand), Some(Op::Call(call)) if self.method(call).is_some_and(|it| it == "operator[]"))
    }

    /// The name without its class, if the callee is seen to take its object as the first argument.
    fn method(self, call: &Call) -> Option<String> {
        let Operand::Symbol(symbol, _) = call.callee else { return None };
        let callee = self.program.entities[self.body.resolve(symbol)].symbol;
        if let Some(function) = &callee.library {
            return (function.object.bytes != 0 && !function.returns_in_place).then(|| function.method().to_owned());
        }
        let has_this = match callee.body() {
            Some(body) => body.parameters.first()?.passing == Passing::This,
            None => {
                let is_bare = |it: &Declaration| (it.parameters, it.arguments) == (Some(0), 1);
                callee.name.starts_with("_ZNK") || callee.declaration.as_deref().is_some_and(is_bare)
            }
        };
        let name = has_this.then(|| crate::names::short(&callee.name))?;
        let scope = &name[..name.find("::operator").map_or(name.len(), |at| at + 2)];
        Some(name[scope.rfind("::")? + 2..].to_owned())
    }

    fn call(self, call: &Call) -> Option<String> {
        let more_than = |shown: usize| if call.arguments.len() > shown { "…" } else { "" };
        let Some((method, &(object, _))) = self.method(call).zip(call.arguments.first()) else {
            return Some(format!("{}({})", self.value(call.callee)?, more_than(0)));
        };
        let name = if self.is_place(object) { self.place(object)? } else { self.grouped(object)? };
        let is_reference = |passing| matches!(passing, Passing::Reference { .. } | Passing::RvalueReference);
        let is_object = self.is_place(object)
            || matches!(object, Operand::Parameter(_))
            || self.body.function.parameters.iter().any(|it| it.name == name && is_reference(it.passing));
        Some(match (&method[..], &call.arguments[1..]) {
            ("operator->" | "operator*" | "operator bool", []) => name,
            ("operator[]", &[(index, scalar)]) => {
                let is_key = scalar == Scalar::Pointer && self.is_place(index);
                format!("{name}[{}]", if is_key { self.place(index) } else { self.value(index) }.unwrap_or("…".into()))
            }
            _ => format!("{name}{}{method}({})", if is_object { "." } else { "->" }, more_than(1)),
        })
    }

    pub fn value(self, operand: Operand) -> Option<String> {
        let (function, inner) = (self.body.function, self.inner()?);
        let name = match (operand, self.op(operand)) {
            (Operand::Int(value), _) => value.to_string(),
            (Operand::Parameter(index), _) => named(&function.parameters[index as usize].name)?,
            (_, Some(&Op::Get(variable))) => named(&function.variables[variable].name)?,
            (_, Some(&Op::Load { address, .. })) => inner.place(address)?,
            (_, Some(&Op::Cast { value, .. })) => inner.value(value)?,
            (_, Some(&Op::Element { base, index: Operand::Int(0), count: Some(_), .. })) => inner.place(base)?,
            (_, Some(Op::Allocate { name, .. })) => named(name)?,
            (_, Some(Op::Call(call))) if !self.is_subscript(operand) => inner.call(call)?,
            (_, Some(&Op::Binary { op: Binary::Xor, left, right: Operand::Int(1), .. })) => {
                format!("!({})", inner.value(left)?)
            }
            (_, Some(&Op::Binary { op, left, right, .. })) => {
                format!("{} {} {}", inner.grouped(left)?, symbol(op), inner.grouped(right)?)
            }
            (_, Some(&Op::Compare { predicate, left, right, .. })) => inner.comparison(predicate, left, right, true)?,
            (Operand::Symbol(symbol, _), _)
                if self.body.module.symbols[symbol].global().is_none_or(|global| self.is_array(global.ty)) =>
            {
                inner.place(operand)?
            }
            _ => format!("&{}", self.is_place(operand).then(|| inner.place(operand))??),
        };
        (name.len() <= LONGEST_NAME).then_some(name)
    }

    /// The object that a pointer or a reference leads to.
    pub fn object(self, address: Operand) -> Option<String> {
        if self.is_place(address) { self.place(address) } else { self.value(address) }
    }

    fn is_array(self, ty: coretrace_ir::TypeId) -> bool {
        matches!(self.body.module.types[ty].kind, TypeKind::Array { .. })
    }

    fn grouped(self, operand: Operand) -> Option<String> {
        self.value(operand).map(|name| if name.contains(' ') { format!("({name})") } else { name })
    }

    /// What holds when the condition has this truth.
    pub fn condition(self, operand: Operand, truth: bool) -> Option<String> {
        match self.op(operand) {
            Some(&Op::Compare { predicate, left, right, .. }) => self.comparison(predicate, left, right, truth),
            Some(&Op::Binary { op: Binary::Xor, left, right: Operand::Int(1), .. }) => {
                self.inner()?.condition(left, !truth)
            }
            _ => self.grouped(operand).map(|name| if truth { name } else { format!("!{name}") }),
        }
    }

    fn comparison(self, predicate: Predicate, left: Operand, right: Operand, truth: bool) -> Option<String> {
        // For true and for false, then the same with the operands swapped.
        let signs = match predicate {
            Predicate::Eq => ["==", "!=", "==", "!="],
            Predicate::Ne => ["!=", "==", "!=", "=="],
            Predicate::SLt | Predicate::ULt => ["<", ">=", ">", "<="],
            Predicate::SLe | Predicate::ULe => ["<=", ">", ">=", "<"],
        };
        let order = |operand| if let Operand::Inst(inst) = operand { inst.0 } else { u32::MAX };
        let is_swapped = order(left) > order(right);
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let is_null = right == Operand::Int(0)
            && matches!(left, Operand::Inst(inst) if self.body.function.insts[inst].scalar == Some(Scalar::Pointer));
        let right = if is_null { "NULL".to_owned() } else { self.grouped(right)? };
        Some(format!("{} {} {right}", self.grouped(left)?, signs[usize::from(is_swapped) * 2 + usize::from(!truth)]))
    }

    /// What lies at an address.
    pub fn place(self, address: Operand) -> Option<String> {
        let inner = self.inner()?;
        match (address, self.op(address)) {
            (Operand::Slot(slot), _) => named(&self.body.function.slots[slot].name),
            (Operand::Symbol(symbol, _), _) => match self.body.module.symbols[symbol].global() {
                Some(global) if global.name.is_empty() && global.initializer.is_some() => None,
                _ => Some(self.program.display_name(self.body.resolve(symbol))),
            },
            (_, Some(&Op::Field { base, ty, index })) => {
                let field = named(&self.body.module.field(ty, index)?.name)?;
                Some(if self.is_place(base) {
                    format!("{}.{field}", inner.place(base)?)
                } else {
                    format!("{}->{field}", inner.grouped(base)?)
                })
            }
            (_, Some(&Op::Element { base, index, count, .. })) => Some(format!(
                "{}[{}]",
                if count.is_some() { inner.place(base)? } else { inner.grouped(base)? },
                inner.value(index)?
            )),
            (_, Some(Op::Call(call))) if self.is_subscript(address) => inner.call(call),
            (_, Some(Op::Call(call))) if inner.value(call.callee).is_some_and(|it| ERRNO.contains(&&it[..])) => {
                named("errno")
            }
            _ => Some(format!("*{}", inner.grouped(address)?)),
        }
    }

    /// The pointer that an address is a field or an element of.
    pub fn pointer(self, address: Operand) -> Option<String> {
        self.value(self.body.function.root(address))
    }
}

pub fn symbol(op: Binary) -> &'static str {
    match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::SDiv | Binary::UDiv => "/",
        Binary::SRem | Binary::URem => "%",
        Binary::Shl => "<<",
        Binary::LShr | Binary::AShr => ">>",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
    }
}
