#include "read.h"
#include "coretrace-llvm/src/bridge/read.rs.h"

#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace coretrace {
namespace {

rust::Slice<const uint8_t> bytes(StringRef text) {
  return text.empty() ? rust::Slice<const uint8_t>() : rust::Slice<const uint8_t>(text.bytes_begin(), text.size());
}

} // namespace

// The C API ends the process on a scalable vector.
uint64_t type_size(const Module &module, const Type &type) {
  return type.isSized() ? module.getDataLayout().getTypeAllocSize(const_cast<Type *>(&type)).getKnownMinValue() : 0;
}

uint64_t field_offset(const Module &module, const Type &type, uint32_t index) {
  auto *record = dyn_cast<StructType>(const_cast<Type *>(&type));
  if (!record || !record->isSized() || index >= record->getNumElements())
    return 0;
  return module.getDataLayout().getStructLayout(record)->getElementOffset(index).getKnownMinValue();
}

uint32_t wchar_size(const Module &module) {
  auto *size = mdconst::dyn_extract_or_null<ConstantInt>(module.getModuleFlag("wchar_size"));
  return size ? size->getZExtValue() : 0;
}

rust::Slice<const uint8_t> constant_data(const Value &value) {
  auto *data = dyn_cast<ConstantDataSequential>(&value);
  return bytes(data ? data->getRawDataValues() : "");
}

const Value *switch_case(const Value &value, uint32_t index) {
  auto *choice = dyn_cast<SwitchInst>(&value);
  return choice && index < choice->getNumCases() ? (choice->case_begin() + index)->getCaseValue() : nullptr;
}

Demangled demangle_function(rust::Str symbol) {
  std::string name(symbol);
  ItaniumPartialDemangler parts;
  if (parts.partialDemangle(name.c_str()) || !parts.isFunction())
    return {};
  auto own = [](char *text) { return rust::String::lossy(text ? std::unique_ptr<char, decltype(&free)>(text, free).get() : ""); };
  return {own(parts.getFunctionDeclContextName(nullptr, nullptr)), own(parts.getFunctionBaseName(nullptr, nullptr)),
          own(parts.getFunctionParameters(nullptr, nullptr)), parts.isCtorOrDtor()};
}

DebugPosition debug_position(const Value &value, uint32_t inlined) {
  auto *inst = dyn_cast<Instruction>(&value);
  const DILocation *at = inst ? inst->getDebugLoc().get() : nullptr;
  for (; at && inlined; --inlined)
    at = at->getInlinedAt();
  if (!at)
    return {};
  return {at->getFile(), at->getLine(), at->getColumn(), at->getInlinedAt() != nullptr};
}

void debug_declares(const Value &function, rust::Vec<DebugDeclare> &found) {
  if (auto *body = dyn_cast<Function>(&function))
    for (const Instruction &inst : instructions(body))
      for (DbgVariableRecord &record : filterDbgVars(inst.getDbgRecordRange())) {
        // Optimised builds track assignments: the first record of a local then names its address.
        bool assign = record.isDbgAssign();
        if (!assign && !record.isDbgDeclare())
          continue;
        const Value *address = assign ? record.getAddress() : record.getVariableLocationOp(0);
        // A parameter that is passed by address is declared through a copy of that address.
        const DIExpression *steps = record.getExpression();
        if (address && (steps->getNumElements() == 0 || (steps->isDeref() && record.getVariable()->isParameter())))
          found.push_back({address, &inst, record.getVariable(), record.getDebugLoc().getCol()});
      }
}

const MDNode *debug_definition(const Value &value) {
  if (auto *function = dyn_cast<Function>(&value))
    return function->getSubprogram();
  SmallVector<DIGlobalVariableExpression *, 1> found;
  if (auto *global = dyn_cast<GlobalVariable>(&value))
    global->getDebugInfo(found);
  return found.empty() ? nullptr : found[0]->getVariable();
}

const MDNode *debug_unit(const Module &module) {
  auto *units = module.getNamedMetadata("llvm.dbg.cu");
  return units && units->getNumOperands() ? units->getOperand(0) : nullptr;
}

void debug_types(const Module &module, rust::Vec<size_t> &found) {
  DebugInfoFinder finder;
  finder.processModule(module);
  for (const MDNode *type : finder.types())
    found.push_back(reinterpret_cast<size_t>(type));
}

DebugFields debug_fields(const MDNode &node) {
  DebugFields fields{};
  if (auto *tagged = dyn_cast<DINode>(&node))
    fields.tag = tagged->getTag();
  if (auto *scope = dyn_cast<DIScope>(&node))
    fields.file = scope->getFile();
  if (auto *function = dyn_cast<DISubprogram>(&node))
    fields.line = function->getLine();
  if (auto *variable = dyn_cast<DIVariable>(&node)) {
    fields.file = variable->getFile();
    fields.line = variable->getLine();
    fields.base = variable->getType();
  }
  if (auto *local = dyn_cast<DILocalVariable>(&node)) {
    fields.parameter = local->isParameter();
    fields.artificial = local->isArtificial();
  }
  if (auto *type = dyn_cast<DIType>(&node)) {
    fields.size_bits = type->getSizeInBits();
    fields.offset_bits = type->getOffsetInBits();
    fields.artificial = type->isArtificial();
    fields.has_own_bytes = !type->isStaticMember() && !type->isBitField();
  }
  if (auto *basic = dyn_cast<DIBasicType>(&node))
    fields.encoding = basic->getEncoding();
  if (auto *derived = dyn_cast<DIDerivedType>(&node))
    fields.base = derived->getBaseType();
  if (auto *composite = dyn_cast<DICompositeType>(&node)) {
    fields.base = composite->getBaseType();
    fields.elements = composite->getElements().size();
  }
  return fields;
}

const MDNode *debug_element(const MDNode &node, uint32_t index) {
  auto *composite = dyn_cast<DICompositeType>(&node);
  return composite && index < composite->getElements().size() ? composite->getElements()[index] : nullptr;
}

rust::Slice<const uint8_t> debug_name(const MDNode &node) {
  if (auto *file = dyn_cast<DIFile>(&node))
    return bytes(file->getFilename());
  if (auto *type = dyn_cast<DIType>(&node))
    return bytes(type->getName());
  auto *variable = dyn_cast<DIVariable>(&node);
  return bytes(variable ? variable->getName() : "");
}

rust::Slice<const uint8_t> debug_directory(const MDNode &node) {
  auto *scope = dyn_cast<DIScope>(&node);
  return bytes(scope ? scope->getDirectory() : "");
}

} // namespace coretrace
