#include "merge/nested.h"

#include "codec/number.h"

static bool take_bytes(pqbi_param *rest, size_t length, pqbi_param *taken)
{
    if (length > rest->length)
        return false;
    *taken = (pqbi_param){.bytes = rest->bytes, .length = length};
    rest->bytes += length;
    rest->length -= length;
    return true;
}

static bool take_int32(pqbi_param *rest, int64_t *number)
{
    pqbi_param taken;

    if (!take_bytes(rest, sizeof(int32_t), &taken))
        return false;
    *number = pqbi_binary_signed(taken.bytes, taken.length);
    return true;
}

/* The number of items that follow the header, or -1. */
static int64_t take_header(pqbi_param *rest, Oid item_type)
{
    int64_t dimensions = 0;
    int64_t flags = 0;
    int64_t type = 0;
    int64_t count = 0;
    int64_t lower_bound = 0;

    if (!take_int32(rest, &dimensions) || !take_int32(rest, &flags) || !take_int32(rest, &type) ||
        (flags != 0 && flags != 1) || (Oid)type != item_type)
        return -1;
    if (dimensions == 0)
        return 0;
    return dimensions == 1 && take_int32(rest, &count) && take_int32(rest, &lower_bound) &&
                   lower_bound == 1
               ? count
               : -1;
}

static bool item_is_sound(const pqbi_element *element, pqbi_param item)
{
    if (item.bytes == NULL)
        return element->text_nulls;
    if (pqbi_codec_is_integer(element->item_codec))
        return item.length == pqbi_integer_size(element->item_codec);
    if (element->item_codec == PQBI_CODEC_UUID)
        return item.length == PQBI_UUID_SIZE;
    return element->item_codec == PQBI_CODEC_STRING && pqbi_can_be_escaped(element, item);
}

static void add_item(pqbi_buffer *out, pqbi_codec codec, char separator, pqbi_param item)
{
    if (item.bytes == NULL || codec == PQBI_CODEC_STRING) {
        pqbi_array_add_text(out, separator, item);
        return;
    }
    pqbi_buffer_append(out, &separator, 1);
    if (codec != PQBI_CODEC_UUID) {
        char digits[PQBI_INT_TEXT];
        pqbi_buffer_append(out, digits,
                           pqbi_write_int(digits, pqbi_binary_signed(item.bytes, item.length)));
    }
    for (size_t i = 0; codec == PQBI_CODEC_UUID && i < item.length; i++) {
        const unsigned char byte = (unsigned char)item.bytes[i];
        const char digits[] = {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
        pqbi_buffer_append(out, digits, sizeof digits);
    }
}

bool pqbi_nested_to_text(const pqbi_element *element, pqbi_param array, pqbi_buffer *out)
{
    const int64_t count = take_header(&array, element->item_type);

    for (int64_t n = 0; n < count; n++) {
        pqbi_param item = {0};
        int64_t length = 0;
        if (!take_int32(&array, &length) ||
            (length != -1 && !take_bytes(&array, (size_t)length, &item)) ||
            !item_is_sound(element, item))
            return false;
        if (out != NULL)
            add_item(out, element->item_codec, n == 0 ? '{' : ',', item);
    }
    if (out != NULL)
        pqbi_buffer_text(out, count == 0 ? "{}" : "}");
    return count >= 0 && array.length == 0;
}
