//! What each pointer points to, as far as its declaration or its uses show. The IR's pointers have no types.

use super::annotation::Type;
use super::schema::{Schema, structure};
use crate::program::{Body, EntityId};
use coretrace_ir::{Call, Op, Operand, Scalar, Terminator, VariableId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many copies from variable to variable a type is followed through.
const COPIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Variable(VariableId),
    Value(Operand),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pointee<'a> {
    Struct(&'a str),
    Code,
}

impl Pointee<'_> {
    pub fn pointer(this: Option<Self>) -> Type {
        Type::pointer(match this {
            Some(Pointee::Struct(name)) => Type::Struct(name.to_owned()),
            Some(Pointee::Code) => Type::Function,
            None => Type::Void,
        })
    }
}

pub struct Signature<'a> {
    parameters: Vec<Option<Pointee<'a>>>,
    result: Option<Pointee<'a>>,
}

pub type Signatures<'a> = FxHashMap<EntityId, Signature<'a>>;

pub struct Pointees<'a, 's> {
    body: Body<'a>,
    schema: &'a Schema,
    signatures: &'s Signatures<'a>,
    /// Each use, and whether it is the holder's own or that of a copy.
    uses: FxHashMap<Holder, SmallVec<[(Pointee<'a>, bool); 2]>>,
    /// What a variable is set to, if it is set once.
    sources: FxHashMap<VariableId, Option<Operand>>,
}

pub fn callee(body: Body, call: &Call) -> Option<EntityId> {
    if let Operand::Symbol(symbol, 0) = call.callee { Some(body.resolve(symbol)) } else { None }
}

impl<'a, 's> Pointees<'a, 's> {
    pub fn new(body: Body<'a>, schema: &'a Schema, signatures: &'s Signatures<'a>) -> Self {
        let mut this = Self { body, schema, signatures, uses: FxHashMap::default(), sources: FxHashMap::default() };
        for inst in body.function.insts.values() {
            if let Op::Set(variable, value) = inst.op {
                this.sources.entry(variable).and_modify(|source| *source = None).or_insert(Some(value));
            }
        }
        for _ in 0..COPIES {
            let mut changed = false;
            for inst in body.function.insts.values().iter().rev() {
                for (operand, pointee, is_own) in this.uses_in(&inst.op) {
                    let uses = this.uses.entry(this.holder(operand)).or_default();
                    if !uses.contains(&(pointee, is_own)) {
                        uses.push((pointee, is_own));
                        changed = true;
                    }
                }
            }
            if !changed {
                break;
            }
        }
        this
    }

    fn op(&self, operand: Operand) -> Option<&'a Op> {
        if let Operand::Inst(inst) = operand { Some(&self.body.function.insts[inst].op) } else { None }
    }

    fn holder(&self, operand: Operand) -> Holder {
        if let Some(&Op::Get(variable)) = self.op(operand) {
            Holder::Variable(variable)
        } else {
            Holder::Value(operand)
        }
    }

    /// The operands that an instruction takes for pointers to something.
    pub fn uses_in(&self, op: &Op) -> SmallVec<[(Operand, Pointee<'a>, bool); 2]> {
        let mut uses = SmallVec::<[_; 2]>::new();
        match op {
            &Op::Field { base, ty, .. } => {
                let name = structure(self.body.module, ty).map(|it| it.0);
                let name = name.filter(|name| !name.is_empty() && !name.starts_with("union."));
                uses.extend(name.map(|name| (base, Pointee::Struct(name), true)));
            }
            &Op::Set(variable, value) if self.body.function.variables[variable].scalar == Scalar::Pointer => {
                uses.extend(self.held(Holder::Variable(variable)).map(|pointee| (value, pointee, false)));
            }
            Op::Call(call) => match callee(self.body, call) {
                Some(callee) => {
                    let parameters = self.signatures.get(&callee).into_iter().flat_map(|it| &it.parameters);
                    uses.extend(
                        call.arguments.iter().zip(parameters).filter_map(|(it, to)| Some((it.0, (*to)?, false))),
                    );
                }
                None => uses.push((call.callee, Pointee::Code, true)),
            },
            _ => {}
        }
        uses.retain(|it| matches!(it.0, Operand::Inst(_) | Operand::Parameter(_)));
        uses
    }

    /// The binding by which a pointer to this is downcast.
    pub fn downcast(&self, pointee: Pointee) -> Option<usize> {
        let mut bindings = self.schema.bindings.iter();
        bindings.position(|it| it.payload_offset.is_none() && pointee == Pointee::Struct(&it.structure))
    }

    /// The struct of the annotation that a variable is declared to point to, if the operand is such a variable's value.
    pub fn declared(&self, operand: Operand) -> Option<&'a str> {
        self.declared_for(self.holder(operand))
    }

    fn declared_for(&self, holder: Holder) -> Option<&'a str> {
        let Holder::Variable(variable) = holder else { return None };
        self.schema.known_as(&self.body.function.variables[variable].pointee)
    }

    /// What it is declared as; else a base, if it is itself used as one; else the one type that its uses agree on.
    fn held(&self, holder: Holder) -> Option<Pointee<'a>> {
        if let Some(name) = self.declared_for(holder) {
            return Some(Pointee::Struct(name));
        }
        let uses = self.uses.get(&holder)?;
        let (bases, others): (Vec<_>, Vec<_>) = uses.iter().copied().partition(|it| self.downcast(it.0).is_some());
        match (bases.iter().find(|it| it.1), others.first()) {
            (Some(base), _) => Some(base.0),
            (None, Some(first)) => others.iter().all(|other| other.0 == first.0).then_some(first.0),
            (None, None) => bases.first().map(|base| base.0),
        }
    }

    pub fn used_as(&self, operand: Operand) -> Option<Pointee<'a>> {
        self.held(self.holder(operand))
    }

    /// Also looks at where the pointer comes from.
    pub fn made_as(&self, mut operand: Operand) -> Option<Pointee<'a>> {
        for _ in 0..COPIES {
            match (self.used_as(operand), self.op(operand)) {
                (Some(pointee), _) => return Some(pointee),
                (_, Some(Op::Get(variable))) => operand = (*self.sources.get(variable)?)?,
                (_, Some(Op::Call(call))) => return self.signatures.get(&callee(self.body, call)?)?.result,
                _ => break,
            }
        }
        None
    }

    pub fn signature(&self) -> Signature<'a> {
        let function = self.body.function;
        let parameters = (0..function.parameters.len() as u32).map(|index| self.used_as(Operand::Parameter(index)));
        let returned = function.blocks.values().iter().find_map(|block| match block.terminator {
            Terminator::Return(value) => value,
            _ => None,
        });
        Signature { parameters: parameters.collect(), result: returned.and_then(|value| self.made_as(value)) }
    }
}
