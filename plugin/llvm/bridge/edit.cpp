#include "edit.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include "checked.h"

using namespace llvm;

namespace coretrace {
namespace {

thread_local std::vector<Value *> *retired;

// A mark is an access group. The vectoriser keeps those, and a pass that merges accesses keeps what they share.
constexpr const char *MARKS = "coretrace.marks";

} // namespace

void retire(const Value &value) {
  auto &user = as<User>(value);
  if (!user.getType()->isVoidTy())
    user.replaceAllUsesWith(PoisonValue::get(user.getType()));
  if (auto *inst = dyn_cast<Instruction>(&user))
    inst->removeFromParent();
  else
    as<GlobalVariable>(user).removeFromParent();
  user.dropAllReferences();
  (retired ? retired : retired = new std::vector<Value *>)->push_back(&user);
}

void bury_retired() {
  if (std::unique_ptr<std::vector<Value *>> all{std::exchange(retired, nullptr)})
    for (Value *value : *all)
      if (auto *global = dyn_cast<GlobalVariable>(value))
        delete global;
      else
        value->deleteValue();
}

void move_before(const Value &inst, const Value &before) {
  auto &place = as<Instruction>(before);
  as<Instruction>(inst).moveBefore(*place.getParent(), place.getIterator());
}

const Value *split_if(const Value &condition, const Value &before, bool rare) {
  auto &place = as<Instruction>(before);
  MDNode *weights = rare ? MDBuilder(place.getContext()).createUnlikelyBranchWeights() : nullptr;
  return SplitBlockAndInsertIfThen(&as<Value>(condition), place.getIterator(), false, weights);
}

const Value *first_insertion_point(const Value &block) {
  auto found = as<BasicBlock>(block).getFirstInsertionPt();
  return found == as<BasicBlock>(block).end() ? nullptr : &*found;
}

void copy_position(const Value &from, const Value &to) {
  DebugLoc position = as<Instruction>(from).getDebugLoc();
  if (DISubprogram *function = as<Instruction>(to).getFunction()->getSubprogram(); function && !position)
    position = DILocation::get(function->getContext(), function->getScopeLine(), 0, function);
  as<Instruction>(to).setDebugLoc(position);
}

void describe_through(const Value &local, const Value &holder, int64_t offset) {
  DIBuilder builder(*as<Instruction>(local).getModule(), false);
  replaceDbgDeclare(&as<Value>(local), &as<Value>(holder), builder, DIExpression::DerefBefore, offset);
}

uint32_t marks(const Value &value) {
  auto &inst = as<Instruction>(value);
  MDNode *groups = inst.getMetadata(LLVMContext::MD_access_group);
  NamedMDNode *known = groups ? inst.getModule()->getNamedMetadata(MARKS) : nullptr;
  uint32_t found = 0;
  for (unsigned mark = 0; known && mark < known->getNumOperands(); ++mark)
    if (MDNode *group = known->getOperand(mark); groups == group || is_contained(groups->operands(), group))
      found |= 1u << mark;
  return found;
}

void add_mark(const Value &value, uint32_t mark) {
  auto &inst = as<Instruction>(value);
  NamedMDNode *known = inst.getModule()->getOrInsertNamedMetadata(MARKS);
  while (known->getNumOperands() <= mark)
    known->addOperand(MDNode::getDistinct(inst.getContext(), {}));
  MDNode *groups = uniteAccessGroups(inst.getMetadata(LLVMContext::MD_access_group), known->getOperand(mark));
  inst.setMetadata(LLVMContext::MD_access_group, groups);
}

bool has_metadata(const Value &inst, rust::Str kind) {
  return as<Instruction>(inst).hasMetadataOtherThanDebugLoc() &&
         as<Instruction>(inst).hasMetadata(StringRef(kind.data(), kind.size()));
}

bool loads_vtable(const Value &inst) {
  MDNode *type = as<Instruction>(inst).getMetadata(LLVMContext::MD_tbaa);
  return type && type->isTBAAVtableAccess();
}

bool is_must_tail(const Value &call) { return as<CallBase>(call).isMustTailCall(); }

bool may_write(const Value &call) { return !as<CallBase>(call).onlyReadsMemory(); }

bool may_be_replaced(const Value &symbol) { return as<GlobalValue>(symbol).isInterposable(); }

bool is_resolver(const Value &function) {
  return any_of(function.users(), [](const User *user) { return isa<GlobalIFunc>(user); });
}

bool is_flexible_array(const MDNode &type) {
  auto *array = dyn_cast<DICompositeType>(&type);
  auto *range = array && !array->getElements().empty() ? dyn_cast<DISubrange>(array->getElements()[0]) : nullptr;
  auto *count = range ? dyn_cast_if_present<ConstantInt *>(range->getCount()) : nullptr;
  return range && (!count || count->isNegative());
}

uint64_t stored_size(const Value &within, const Value &value) {
  return as<Instruction>(within).getModule()->getDataLayout().getTypeStoreSize(value.getType()).getKnownMinValue();
}

bool is_left_alone(const Value &value) {
  auto &global = as<GlobalVariable>(value);
  return global.hasSanitizerMetadata() && global.getSanitizerMetadata().NoAddress;
}

bool has_dynamic_initialiser(const Value &value) {
  auto &global = as<GlobalVariable>(value);
  return global.hasSanitizerMetadata() && global.getSanitizerMetadata().IsDynInit;
}

void inline_position_into(const Value &value, rust::Str name) {
  auto &inst = as<Instruction>(value);
  DILocation *position = inst.getDebugLoc();
  DISubprogram *outer = inst.getFunction()->getSubprogram();
  if (!position || !outer)
    return;
  DIBuilder builder(*inst.getModule(), false, outer->getUnit());
  DISubprogram *inner = builder.createFunction(outer->getFile(), StringRef(name.data(), name.size()), "", outer->getFile(), 0,
                                               builder.createSubroutineType(nullptr), 0, DINode::FlagArtificial,
                                               DISubprogram::SPFlagDefinition);
  builder.finalizeSubprogram(inner);
  inst.setDebugLoc(DILocation::get(inst.getContext(), 0, 0, inner, position));
}

// The new global goes last, so that those with redzones lie together.
// Returns an address of this very definition, even if another library's takes its name.
const Value *pad_global(const Value &value, uint64_t padding, uint32_t alignment) {
  auto &old = as<GlobalVariable>(value);
  Module &module = *old.getParent();
  Constant *zeros = Constant::getNullValue(ArrayType::get(Type::getInt8Ty(module.getContext()), padding));
  Constant *contents = ConstantStruct::getAnon({old.getInitializer(), zeros});
  auto *padded = new GlobalVariable(module, contents->getType(), old.isConstant(), old.getLinkage(), contents);
  padded->copyAttributesFrom(&old);
  padded->copyMetadata(&old, 0);
  padded->setComdat(old.getComdat());
  old.setComdat(nullptr);
  padded->setAlignment(std::max(module.getDataLayout().getPreferredAlign(&old), Align(alignment)));
  padded->setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  padded->takeName(&old);
  old.replaceAllUsesWith(padded);
  retire(old);
  if (padded->hasLocalLinkage())
    return padded;
  auto *alias = GlobalAlias::create(GlobalValue::PrivateLinkage, "__ct_alias", padded);
  alias->setThreadLocalMode(padded->getThreadLocalMode());
  return alias;
}

void join_comdat(const Value &symbol, const Value &member) {
  as<GlobalObject>(symbol).setComdat(as<GlobalObject>(*member.stripPointerCastsAndAliases()).getComdat());
}

void run_at_load(const Value &value, bool unload, int32_t priority) {
  auto &function = as<Function>(value);
  Module &module = *function.getParent();
  // The entry must be dropped with the function.
  Constant *key = function.hasComdat() ? module.getNamedValue(function.getComdat()->getName()) : nullptr;
  (unload ? appendToGlobalDtors : appendToGlobalCtors)(module, &function, priority, key);
}

} // namespace coretrace
