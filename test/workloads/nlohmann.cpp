#include <cstdio>
#include <nlohmann/json.hpp>

int main() {
  nlohmann::json list;
  for (int i = 0; i < 20000; i++)
    list.push_back({{"id", i}, {"name", "a name that is long, number " + std::to_string(i)}, {"tags", {i * 7, i % 2 == 0, i / 4.0}}});
  for (int i = 0; i < 20; i++) {
    std::string text = list.dump();
    std::printf("%zu %d\n", text.size(), nlohmann::json::parse(text) == list);
  }
}
