#include "front_end.h"
#include "gcc_macros.h"
#include "coretrace-llvm/src/bridge/front_end.rs.h"

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTMutationListener.h"
#include "clang/AST/Attr.h"
#include "clang/AST/DeclFriend.h"
#include "clang/AST/DeclTemplate.h"
#include "clang/AST/Mangle.h"
#include "clang/Basic/TargetInfo.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendPluginRegistry.h"
#include "clang/Sema/ParsedAttr.h"
#include "clang/Sema/Sema.h"
#include "clang/Serialization/ASTDeserializationListener.h"
#include "llvm/ADT/SetVector.h"

#include <dlfcn.h>
#include <map>

using namespace clang;

namespace coretrace {
namespace {

constexpr int32_t none = -1;

rust::String text(StringRef from) { return rust::String::lossy(from.str()); }

// GCC's `access(mode, pointer[, count])`, with its positions, which count from 1 and include `this`.
struct Access {
  std::string mode;
  int64_t pointer, count;
};

std::multimap<const Decl *, Access> &accesses() {
  static auto *accesses = new std::multimap<const Decl *, Access>;
  return *accesses;
}

// Clang does not know the attribute. Teaching it changes `__has_attribute`, so only a scan does.
struct AccessAttribute : ParsedAttrInfo {
  AccessAttribute() {
    static constexpr Spelling spellings[] = {
        {ParsedAttr::AS_GNU, "access"}, {ParsedAttr::AS_CXX11, "gnu::access"}, {ParsedAttr::AS_C23, "gnu::access"}};
    Spellings = spellings;
    HasCustomParsing = true;
  }

  AttrHandling handleDeclAttribute(Sema &sema, Decl *decl, const ParsedAttr &attribute) const override {
    auto position = [&](unsigned index) -> int64_t {
      Expr *value = index < attribute.getNumArgs() && attribute.isArgExpr(index) ? attribute.getArgAsExpr(index) : nullptr;
      auto number = value && !value->isValueDependent() ? value->getIntegerConstantExpr(sema.Context) : std::nullopt;
      return number ? number->getLimitedValue(INT32_MAX) : 0;
    };
    if (attribute.getNumArgs() == 0 || !attribute.isArgIdent(0))
      return AttributeApplied;
#if LLVM_VERSION_MAJOR >= 21
    const IdentifierInfo *mode = attribute.getArgAsIdent(0)->getIdentifierInfo();
#else
    const IdentifierInfo *mode = attribute.getArgAsIdent(0)->Ident;
#endif
    accesses().emplace(decl, Access{mode->getName().trim('_').str(), position(1), position(2)});
    return AttributeApplied;
  }
};

uint64_t size_of(const ASTContext &context, QualType type) {
  bool is_sized = !type.isNull() && !type->isDependentType() && !type->isIncompleteType() && !type->isFunctionType() &&
                  !type->isSizelessType() && type->isConstantSizeType();
  return is_sized ? context.getTypeSizeInChars(type).getQuantity() : 0;
}

// Empty if the code generator's own mangler might give another: each numbers the unnamed types as it meets them.
std::string linker_name(MangleContext &mangler, GlobalDecl global) {
  auto *decl = cast<NamedDecl>(global.getDecl());
  if (!mangler.shouldMangleDeclName(decl))
    return decl->getIdentifier() ? decl->getName().str() : "";
  std::string name;
  llvm::raw_string_ostream stream(name);
  mangler.mangleName(global, stream);
  return StringRef(name).contains("$_") ? "" : StringRef(name).ltrim('\1').str();
}

// Reads all the declarations of one function.
class Describer {
public:
  Describer(const FunctionDecl &function, MangleContext &mangler, bool takes_table)
      : function(function), context(function.getASTContext()), mangler(mangler) {
    auto *method = dyn_cast<CXXMethodDecl>(&function);
    has_this = method && method->isImplicitObjectMemberFunction();
    if (has_this)
      signature.slots.push_back(Slot::One);
    if (takes_table)
      signature.slots.push_back(Slot::Any);
    for (const ParmVarDecl *parameter : function.parameters()) {
      slots.push_back(signature.slots.size());
      signature.slots.push_back(is_one_argument(parameter->getType()) ? Slot::One : Slot::Any);
      if (parameter->hasAttr<PassObjectSizeAttr>())
        signature.slots.push_back(Slot::One);
    }
    signature.has_prototype = function.hasPrototype() || function.isDefined();
    signature.parameters = function.getNumParams();
    signature.variadic = function.isVariadic();
    if (has_this && method->isConst())
      claim(ClaimKind::ToConst, 0);
    for (const FunctionDecl *declaration : function.redecls()) {
      signature.system |= context.getSourceManager().isInSystemHeader(declaration->getLocation());
      if (declaration->getNumParams() != function.getNumParams())
        continue;
      read_function(*declaration);
      for (const ParmVarDecl *parameter : declaration->parameters())
        read_parameter(*parameter);
    }
  }

  Signature signature{};

private:
  bool is_one_argument(QualType type) const {
    if (const RecordDecl *record = type->getAsRecordDecl())
      return record->getDefinition() && !record->getDefinition()->canPassInRegisters();
    bool is_number = type->isIntegralOrEnumerationType() || type->isRealFloatingType();
    return type->isPointerType() || type->isReferenceType() || (is_number && size_of(context, type) <= 8);
  }

  // The slot of the parameter that an attribute names, counting from 1 and with `this`.
  int32_t slot(int64_t position) const {
    int64_t index = position - 1 - has_this;
    if (has_this && position == 1)
      return 0;
    return index >= 0 && index < int64_t(slots.size()) ? slots[index] : none;
  }
  int32_t slot(ParamIdx index) const { return index.isValid() ? slot(int64_t(index.getSourceIndex())) : none; }

  void claim(ClaimKind kind, int32_t of = none, int32_t other = none, uint64_t number = 0, StringRef word = "") {
    signature.claims.push_back({kind, of, other, number, text(word)});
  }

  void read_function(const FunctionDecl &declaration) {
    auto nullability = declaration.getReturnType()->getNullability();
    if (declaration.hasAttr<ReturnsNonNullAttr>() || (nullability && *nullability == NullabilityKind::NonNull))
      claim(ClaimKind::ReturnsNonNull);
    if (nullability && *nullability == NullabilityKind::Nullable)
      claim(ClaimKind::ReturnsNullable);
    for (const Attr *attribute : declaration.attrs())
      read_attribute(*attribute);
    for (auto &[_, access] : llvm::make_range(accesses().equal_range(&declaration))) {
      int64_t index = access.pointer - 1 - has_this;
      if (index >= 0 && index < int64_t(slots.size()))
        claim(ClaimKind::Access, slots[index], slot(access.count),
              size_of(context, declaration.getParamDecl(index)->getType()->getPointeeType()), access.mode);
    }
    // On `this`, the attribute belongs to the function's type.
    if (const TypeSourceInfo *written = has_this ? declaration.getTypeSourceInfo() : nullptr)
      for (auto type = written->getTypeLoc().getAsAdjusted<AttributedTypeLoc>(); type;
           type = type.getModifiedLoc().getAsAdjusted<AttributedTypeLoc>())
        if (isa_and_nonnull<LifetimeBoundAttr>(type.getAttr()))
          claim(ClaimKind::LifetimeBound, 0);
  }

  void read_attribute(const Attr &attribute) {
    if (auto *non_null = dyn_cast<NonNullAttr>(&attribute)) {
      for (unsigned index = 0; index < slots.size(); ++index)
        if (function.getParamDecl(index)->getType()->isPointerType() && non_null->isNonNull(index))
          claim(ClaimKind::NonNull, slots[index]);
    } else if ([[maybe_unused]] auto *fresh = dyn_cast<RestrictAttr>(&attribute)) {
#if LLVM_VERSION_MAJOR >= 21
      if (Expr *named = fresh->getDeallocator()) {
        auto *deallocator = dyn_cast_or_null<FunctionDecl>(named->getReferencedDeclOfCallee());
        ParamIdx index = fresh->getDeallocatorPtrArgIndex();
        if (deallocator && !deallocator->isTemplated())
          claim(ClaimKind::ReleasedBy, none, none, index.isValid() ? index.getSourceIndex() - 1 : 0,
                linker_name(mangler, deallocator));
        return;
      }
#endif
      claim(ClaimKind::Malloc);
    } else if (auto *size = dyn_cast<AllocSizeAttr>(&attribute)) {
      claim(ClaimKind::AllocSize, slot(size->getElemSizeParam()), slot(size->getNumElemsParam()));
    } else if (auto *ownership = dyn_cast<OwnershipAttr>(&attribute)) {
      StringRef family = ownership->getModule()->getName();
      bool returns = ownership->getOwnKind() == OwnershipAttr::Returns;
      bool takes = ownership->getOwnKind() == OwnershipAttr::Takes;
      if (returns)
        claim(ClaimKind::OwnershipReturns, none, none, 0, family);
      for (ParamIdx index : ownership->args())
        claim(returns ? ClaimKind::AllocSize : takes ? ClaimKind::OwnershipTakes : ClaimKind::OwnershipHolds, slot(index),
              none, 0, family);
    } else if (auto *format = dyn_cast<FormatAttr>(&attribute)) {
      claim(ClaimKind::Format, slot(int64_t(format->getFormatIdx())), slot(int64_t(format->getFirstArg())),
            format->getFirstArg() != 0, format->getType()->getName());
    } else if (isa<AnalyzerNoReturnAttr>(attribute)) {
      claim(ClaimKind::AnalyzerNoReturn);
    }
  }

  void read_parameter(const ParmVarDecl &parameter) {
    if (parameter.getFunctionScopeIndex() >= slots.size())
      return;
    int32_t own = slots[parameter.getFunctionScopeIndex()];
    QualType type = parameter.getType();
    auto nullability = type->getNullability();
    if ((type->isPointerType() || type->isReferenceType()) && type->getPointeeType().isConstant(context))
      claim(ClaimKind::ToConst, own);
    if (parameter.hasAttr<NonNullAttr>() || (nullability && *nullability == NullabilityKind::NonNull))
      claim(ClaimKind::NonNull, own);
    if (nullability && *nullability == NullabilityKind::Nullable)
      claim(ClaimKind::Nullable, own);
    if (parameter.hasAttr<NoEscapeAttr>())
      claim(ClaimKind::NoEscape, own);
    if (parameter.hasAttr<LifetimeBoundAttr>())
      claim(ClaimKind::LifetimeBound, own);

    const ArrayType *array = context.getAsArrayType(parameter.getOriginalType());
    if (!array || array->getSizeModifier() != ArraySizeModifier::Static)
      return;
    uint64_t element = size_of(context, array->getElementType());
    auto *variable = dyn_cast<VariableArrayType>(array);
    Expr *length = variable ? variable->getSizeExpr() : nullptr;
    auto *count = length ? dyn_cast_or_null<DeclRefExpr>(length->IgnoreParenImpCasts()) : nullptr;
    auto *counter = count ? dyn_cast<ParmVarDecl>(count->getDecl()) : nullptr;
    claim(ClaimKind::NonNull, own);
    if (auto *fixed = dyn_cast<ConstantArrayType>(array))
      claim(ClaimKind::AtLeast, own, none, element * fixed->getSize().getLimitedValue());
    else if (counter && counter->getFunctionScopeIndex() < slots.size())
      claim(ClaimKind::AtLeast, own, slots[counter->getFunctionScopeIndex()], element);
  }

  const FunctionDecl &function;
  const ASTContext &context;
  MangleContext &mangler;
  bool has_this;
  // The slot of each parameter.
  std::vector<int32_t> slots;
};

// Runs before the code generator. Unless a scan asks for the uncalled functions, it changes nothing.
class Reader : public ASTConsumer, ASTMutationListener, ASTDeserializationListener {
public:
  Reader(CompilerInstance &compiler, const GccMacros *macros)
      : compiler(compiler), macros(macros), uncalled(wants_uncalled()), only_declarations(saves_declared()) {
    compiler.getFrontendOpts().SkipFunctionBodies |= only_declarations;
    // The main file may be a header that one of its own includes names again, and has `#pragma once`.
    compiler.getLangOpts().IsHeaderFile |= uncalled;
  }

  ASTMutationListener *GetASTMutationListener() override { return this; }
  ASTDeserializationListener *GetASTDeserializationListener() override { return this; }
  void DeclarationMarkedUsed(const Decl *decl) override { remember(decl); }
  void DeclRead(GlobalDeclID, const Decl *decl) override { remember(decl); }
  bool shouldSkipFunctionBody(Decl *decl) override { return !is_users(*decl); }
  // Ends a parse whose declarations will not be saved.
  bool HandleTopLevelDecl(DeclGroupRef) override { return !(only_declarations && macros && macros->has_mattered()); }

  void HandleTranslationUnit(ASTContext &context) override {
    DiagnosticsEngine &diagnostics = compiler.getDiagnostics();
    if (diagnostics.hasErrorOccurred())
      return;
    // What is never called need not suit the mangler or the target, as AVX code in a build without AVX does not.
    bool were_suppressed = diagnostics.getSuppressAllDiagnostics();
    diagnostics.setSuppressAllDiagnostics(true);
    walk(*context.getTranslationUnitDecl());
    if (uncalled)
      emit_definitions(context);
    describe_functions(context);
    diagnostics.setSuppressAllDiagnostics(were_suppressed);
    if (!only_declarations)
      keep_declared(std::move(declared));
    else if (!changes_code && !(macros && macros->has_mattered()))
      save_declared(declared);
  }

private:
  void remember(const Decl *decl) {
    if (auto *function = dyn_cast<FunctionDecl>(decl))
      seen.push_back(function);
  }

  PresumedLoc place(const Decl &decl) const { return compiler.getSourceManager().getPresumedLoc(decl.getLocation()); }

  bool is_users(const Decl &decl) {
    PresumedLoc at = place(decl);
    if (at.isInvalid())
      return false;
    auto [known, is_new] = users_files.try_emplace(at.getFilename());
    if (is_new)
      known->second = at.getFilename() == compiler.getFrontendOpts().Inputs[0].getFile() ||
                      !is_system_header(text(at.getFilename()));
    return known->second;
  }

  // What a precompiled header holds is not loaded for this.
  void walk(const DeclContext &scope) {
    for (Decl *decl : scope.noload_decls()) {
      if (auto *befriended = dyn_cast<FriendDecl>(decl))
        decl = befriended->getFriendDecl();
      if (auto *generic = dyn_cast_or_null<TemplateDecl>(decl))
        decl = generic->getTemplatedDecl();
      if (!decl || !isa<DeclContext>(decl) || decl->isInvalidDecl() || !(is_users(*decl) || only_declarations))
        continue;
      auto *function = dyn_cast<FunctionDecl>(decl);
      // A body that was skipped may call it.
      if (function && only_declarations && !function->isDefined())
        undefined.push_back(function);
      if (function && is_users(*decl))
        visit(*function);
      if (auto *record = dyn_cast<RecordDecl>(decl); record && !record->isDependentContext() && is_users(*decl))
        visit(*record);
      walk(*cast<DeclContext>(decl));
    }
  }

  void visit(FunctionDecl &function) {
    if (!function.doesThisDeclarationHaveABody() || function.isImplicit() || function.isDefaulted() ||
        function.isImmediateFunction())
      return;
    if (!function.isTemplated())
      definitions.push_back(&function);
    else if (PresumedLoc at = place(function); uncalled)
      declared.templates.push_back({text(function.getQualifiedNameAsString()), text(at.getFilename()), at.getLine()});
  }

  void visit(const RecordDecl &record) {
    const ASTContext &context = record.getASTContext();
    for (const FieldDecl *field : record.fields()) {
      auto *counted = field->getType()->getAs<CountAttributedType>();
      auto *named = counted ? dyn_cast<DeclRefExpr>(counted->getCountExpr()->IgnoreParenImpCasts()) : nullptr;
      auto *count = named ? dyn_cast<ValueDecl>(named->getDecl()) : nullptr;
      if (!count || !isa<FieldDecl, IndirectFieldDecl>(count) || count->getDeclContext() != &record)
        continue;
      if (auto *direct = dyn_cast<FieldDecl>(count); direct && direct->isBitField())
        continue;
      const NamedDecl *name = record.getIdentifier() ? cast<NamedDecl>(&record) : record.getTypedefNameForAnonDecl();
      const ArrayType *array = context.getAsArrayType(field->getType());
      QualType element = array ? array->getElementType() : field->getType()->getPointeeType();
      declared.counts.push_back({text("struct." + (name ? name->getName().str() : "anon")), text(field->getName()),
                                 context.getFieldOffset(field) / 8, context.getFieldOffset(count) / 8,
                                 size_of(context, count->getType()),
                                 counted->isCountInBytes() ? 1 : size_of(context, element), counted->isOrNull()});
    }
  }

  // Hands the user's definitions to the code generator again, while it is told to put off none.
  void emit_definitions(ASTContext &context) {
    LangOptions &options = compiler.getLangOpts();
    bool emitted_all = options.EmitAllDecls;
    options.EmitAllDecls = true;
    for (FunctionDecl *function : definitions) {
      if (function->getDefinition() != function || context.DeclMustBeEmitted(function))
        continue;
      // C's `inline` makes no code of its own. This makes it what C++'s is: one of several equal definitions.
      if (!options.CPlusPlus && context.GetGVALinkageForFunction(function) == GVA_AvailableExternally &&
          !function->getBuiltinID() && !function->hasAttr<AsmLabelAttr>()) {
        changes_code = true;
        function->setImplicitlyInline(false);
        function->addAttr(SelectAnyAttr::CreateImplicit(context));
      }
      compiler.getASTConsumer().HandleTopLevelDecl(DeclGroupRef(function));
    }
    options.EmitAllDecls = emitted_all;
  }

  void describe_functions(ASTContext &context) {
    std::unique_ptr<MangleContext> mangler(context.createMangleContext());
    // Describing one can load more from a precompiled header, so `seen` is not iterated in place.
    llvm::SetVector<const FunctionDecl *> functions;
    for (const FunctionDecl *function : std::vector(seen))
      if (function->isUsed())
        functions.insert(function->getMostRecentDecl());
    for (const FunctionDecl *function : llvm::concat<FunctionDecl *>(definitions, undefined))
      functions.insert(function->getMostRecentDecl());

    for (const FunctionDecl *function : functions) {
      if (function->isTemplated() || function->isInvalidDecl() || function->isImmediateFunction() ||
          isa<CXXDestructorDecl, CXXDeductionGuideDecl>(function))
        continue;
      auto *constructor = dyn_cast<CXXConstructorDecl>(function);
      if (!constructor) {
        describe(GlobalDecl(function), *mangler, false);
        continue;
      }
      describe(GlobalDecl(constructor, Ctor_Complete), *mangler, false);
      if (context.getTargetInfo().getCXXABI().hasConstructorVariants())
        describe(GlobalDecl(constructor, Ctor_Base), *mangler, constructor->getParent()->getNumVBases() != 0);
    }
  }

  void describe(GlobalDecl global, MangleContext &mangler, bool takes_table) {
    auto &function = *cast<FunctionDecl>(global.getDecl());
    Signature signature = Describer(function, mangler, takes_table).signature;
    // Most are the C++ library's templates, whose bodies say more than `const` does, and whose names are slow to make.
    auto is_const = [](const Claim &claim) { return claim.kind == ClaimKind::ToConst; };
    bool has_own_body = function.isDefined() && function.getTemplateSpecializationKind() != TSK_ExplicitInstantiationDeclaration;
    if (signature.system && has_own_body && compiler.getLangOpts().CPlusPlus && !function.isExternC() &&
        llvm::all_of(signature.claims, is_const))
      return;
    signature.name = text(linker_name(mangler, global));
    declared.functions.push_back(std::move(signature));
  }

  CompilerInstance &compiler;
  const GccMacros *macros;
  bool uncalled;
  // Another clang, without the plugin, makes the code. That is right only if the plugin would not change it.
  bool only_declarations, changes_code = false;
  llvm::DenseMap<const char *, bool> users_files;
  std::vector<const FunctionDecl *> seen;
  std::vector<FunctionDecl *> definitions, undefined;
  Declared declared;
};

struct MacroRestorer : ASTConsumer {
  explicit MacroRestorer(GccMacros *macros) : macros(macros) {}
  void HandleTranslationUnit(ASTContext &) override {
    if (macros)
      macros->show_clang();
  }
  GccMacros *macros;
};

struct Action : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &compiler, StringRef) override {
    if (is_scan())
      static auto *added [[maybe_unused]] = new ParsedAttrInfoRegistry::Add<AccessAttribute>("access", "");
    const LangOptions &language = compiler.getLangOpts();
    auto action = compiler.getFrontendOpts().ProgramAction;
    bool makes_code = llvm::is_contained({frontend::EmitObj, frontend::EmitAssembly, frontend::EmitBC, frontend::EmitLLVM}, action);
    GccMacros *macros = nullptr;
    if (!gcc.version.empty()) {
      macros = new GccMacros(compiler.getPreprocessor(), gcc);
      compiler.getPreprocessor().addPPCallbacks(std::unique_ptr<PPCallbacks>(macros));
    }
    if (!(makes_code || saves_declared()) || language.ObjC || language.CUDA || language.OpenCL || language.HLSL)
      return std::make_unique<MacroRestorer>(macros);
    return std::make_unique<Reader>(compiler, macros);
  }

  // Unlike those of `-mllvm`, these do no harm to a compile that does not load the plugin.
  bool ParseArgs(const CompilerInstance &, const std::vector<std::string> &arguments) override {
    for (StringRef argument : arguments)
      if (argument.consume_front("gcc="))
        gcc.version = argument;
      else if (argument.consume_front("system="))
        gcc.others.emplace_back(argument.rtrim('/'));
      else if (argument.consume_front("answer="))
        gcc.answers[argument.split('=').first] = argument.split('=').second;
      else if (argument == "list-questions")
        gcc.lists_questions = true;
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }

  GccMacros::Settings gcc;
};

} // namespace

void register_front_end() {
  // `opt` and the linker load pass plugins too, and hold nothing of clang's.
  if (dlsym(RTLD_DEFAULT, "_ZN5clang11ASTConsumer18HandleTopLevelDeclENS_12DeclGroupRefE"))
    new FrontendPluginRegistry::Add<Action>("coretrace", "Reads declarations for CoreTrace");
}

} // namespace coretrace
