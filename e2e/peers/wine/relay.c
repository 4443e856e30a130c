// A Windows command that joins its standard input and output to a scripted server on a loopback port.
// It runs on after its input has closed, so only its job can end it.

#include <stdlib.h>
#include <winsock2.h>

static SOCKET server;

static DWORD WINAPI send_input(void *unused) {
  char buffer[4096];
  DWORD size;
  while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), buffer, sizeof buffer, &size, NULL) && size > 0)
    send(server, buffer, size, 0);
  return 0;
}

int main(int count, char **words) {
  WSADATA sockets;
  if (count < 2 || WSAStartup(MAKEWORD(2, 2), &sockets)) return 1;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(words[1]))};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  server = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(server, (struct sockaddr *)&address, sizeof address)) return 1;
  CreateThread(NULL, 0, send_input, NULL, 0, NULL);

  char buffer[4096];
  DWORD written;
  for (int size; (size = recv(server, buffer, sizeof buffer, 0)) > 0;)
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), buffer, size, &written, NULL);
  return 0;
}
