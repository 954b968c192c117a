#include "gif_lib.h"
#include "text.h"
#include <stdio.h>
#include <string.h>
enum { SIDE = 2000 };
static GifByteType *file, *at;
static int put(GifFileType *gif, const GifByteType *bytes, int count) { return memcpy(at, bytes, count), at += count, count; }
static int get(GifFileType *gif, GifByteType *bytes, int count) { return memcpy(bytes, at, count), at += count, count; }
int main(void) {
  GifPixelType *pixels = (GifPixelType *)make_text(SIDE * SIDE);
  ColorMapObject *colours = GifMakeMapObject(128, 0);
  file = malloc(2 * SIDE * SIDE);
  for (int i = 0, error; i < 10; i++) {
    at = file;
    GifFileType *gif = EGifOpen(0, put, &error);
    EGifPutScreenDesc(gif, SIDE, SIDE, 7, 0, colours);
    EGifPutImageDesc(gif, 0, 0, SIDE, SIDE, 0, 0);
    for (int row = 0; row < SIDE; row++) EGifPutLine(gif, pixels + row * SIDE, SIDE);
    EGifCloseFile(gif, &error);
    printf("%td\n", at - file);
    at = file;
    gif = DGifOpen(0, get, &error);
    if (DGifSlurp(gif) != GIF_OK || memcmp(gif->SavedImages->RasterBits, pixels, SIDE * SIDE)) return 1;
    DGifCloseFile(gif, &error);
  }
  GifFreeMapObject(colours); free(file); free(pixels);
  return 0;
}
