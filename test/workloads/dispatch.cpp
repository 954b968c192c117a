/* Little but virtual calls: a tree of expressions is evaluated, and a mixed list of shapes is measured. */
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

static unsigned long state = 1;
static unsigned long below(unsigned long limit) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % limit;
}

struct Node {
  virtual ~Node() = default;
  virtual unsigned long value(unsigned long x) const = 0;
};
using Tree = std::unique_ptr<Node>;

struct Variable : Node {
  unsigned long value(unsigned long x) const override { return x; }
};
struct Number : Node {
  unsigned long number = below(100);
  unsigned long value(unsigned long) const override { return number; }
};
template <int Kind> struct Binary : Node {
  Tree left, right;
  Binary(Tree left, Tree right) : left(std::move(left)), right(std::move(right)) {}
  unsigned long value(unsigned long x) const override {
    unsigned long a = left->value(x), b = right->value(x);
    return Kind == 0 ? a + b : Kind == 1 ? a * b + 1 : a ^ b;
  }
};

static Tree grow(int depth) {
  if (depth == 0) return below(2) ? Tree(new Variable) : Tree(new Number);
  Tree left = grow(depth - 1), right = grow(depth - 1);
  switch (below(3)) {
  case 0: return Tree(new Binary<0>(std::move(left), std::move(right)));
  case 1: return Tree(new Binary<1>(std::move(left), std::move(right)));
  default: return Tree(new Binary<2>(std::move(left), std::move(right)));
  }
}

struct Sized {
  virtual ~Sized() = default;
  virtual unsigned long size() const = 0;
};
struct Weighed {
  virtual unsigned long weight() const = 0;
};
struct Shape : virtual Sized, Weighed {};
template <int N> struct Polygon : Shape {
  unsigned long side = below(10);
  unsigned long size() const override { return N * side; }
  unsigned long weight() const override { return N + side; }
};

template <int... N> static Shape *any_shape(std::integer_sequence<int, N...>) {
  Shape *(*makers[])() = {[]() -> Shape * { return new Polygon<N>; }...};
  return makers[below(sizeof...(N))]();
}

int main() {
  unsigned long sum = 0;
  Tree tree = grow(7);
  for (unsigned long x = 0; x < 400000; x++) sum += tree->value(x);

  std::vector<std::unique_ptr<Shape>> shapes;
  for (int i = 0; i < 200; i++) shapes.emplace_back(any_shape(std::make_integer_sequence<int, 64>()));
  for (int turn = 0; turn < 200000; turn++)
    for (auto &shape : shapes) sum += shape->size() + shape->weight();
  std::printf("%lu\n", sum);
}
