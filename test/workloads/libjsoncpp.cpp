#include <cstdio>
#include <json/json.h>
#include <sstream>
int main() {
  Json::Value people;
  for (int i = 0; i < 15000; i++) {
    Json::Value &person = people[i];
    person["id"] = i, person["name"] = "person number " + std::to_string(i * 7), person["score"] = i / 8.0;
    for (int j = 0; j < 4; j++) person["friends"].append(i * j % 1000);
  }
  for (int i = 0; i < 8; i++) {
    std::istringstream text(Json::writeString(Json::StreamWriterBuilder(), people));
    Json::Value read;
    text >> read;
    long total = 0;
    for (const auto &person : read) total += person["friends"][3].asInt() + person["name"].asString().size();
    printf("%ld %d\n", total, read == people);
  }
}
