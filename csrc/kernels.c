/* One instruction set's kernels. setup.py builds this file once per set, with its flags and -DOL_ISA=<name>. */
#include "kernels.h"

#include "kernels/vector.h"

#include "kernels/activation.h"
#include "kernels/dot.h"

#include "kernels/attention.h"
#include "kernels/product.h"
#include "kernels/quantize.h"

#define JOIN(a, b) a##b
#define SYMBOL(isa) JOIN(ol_, isa)
#define QUOTE(text) #text
#define NAME(isa) QUOTE(isa)

const ol_kernels SYMBOL(OL_ISA) = {NAME(OL_ISA), pack, quantize, product, dense, attention_scratch, attention, spin};
