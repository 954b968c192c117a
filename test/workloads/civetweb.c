/* An HTTP server on a free port of the loopback address, and its client. */
#include "include/civetweb.h"
#include <stdlib.h>
#include <string.h>
static int answer(struct mg_connection *connection, void *unused) {
  const char *query = mg_get_request_info(connection)->query_string;
  char name[64], session[64], encoded[200], body[400];
  mg_get_var(query, strlen(query), "name", name, sizeof name);
  mg_get_cookie(mg_get_header(connection, "Cookie"), "session", session, sizeof session);
  mg_url_encode(name, encoded, sizeof encoded);
  int length = snprintf(body, sizeof body, "{\"user\": \"%s\", \"session\": \"%s\"}", encoded, session);
  mg_send_http_ok(connection, "application/json", length);
  mg_write(connection, body, length);
  return 200;
}
int main(void) {
  const char *options[] = {"listening_ports", "127.0.0.1:0", "num_threads", "2", "enable_keep_alive", "yes",
                           "keep_alive_timeout_ms", "60000", "tcp_nodelay", "1", 0};
  struct mg_server_port port;
  char text[400];
  long total = 0;
  mg_init_library(0);
  struct mg_context *server = mg_start(&(struct mg_callbacks){0}, 0, options);
  if (!server || mg_get_server_ports(server, 1, &port) != 1) return 1;
  mg_set_request_handler(server, "/api/users", answer, 0);
  for (int round = 0; round < 100; round++) {
    struct mg_connection *client = mg_connect_client("127.0.0.1", port.port, 0, text, sizeof text);
    if (!client) return 1;
    for (int i = 0; i < 150; i++) {
      mg_printf(client, "GET /api/users/%d?page=2&name=user%%20%d HTTP/1.1\r\nHost: localhost\r\nAccept: application/json\r\n"
                        "User-Agent: workload/1.0\r\nCookie: theme=dark; session=%x\r\n\r\n", i, round, i * 7919);
      if (mg_get_response(client, text, sizeof text, 60000) < 0) return 1;
      total += mg_read(client, text, sizeof text);
    }
    mg_close_connection(client);
  }
  mg_stop(server);
  mg_exit_library();
  printf("%ld\n", total);
  return 0;
}
