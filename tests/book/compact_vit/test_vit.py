import torch

from probebook_book.compact_vit.vit import Block


def test_a_block_equals_torchs_encoder_layer():
    torch.manual_seed(0)
    block, tokens = Block(16, 2), torch.randn(3, 5, 16)
    oracle = torch.nn.TransformerEncoderLayer(
        16, 2, 64, 0, "gelu", batch_first=True, norm_first=True
    )
    oracle.self_attn.in_proj_weight = block.attention_in[1].weight
    oracle.self_attn.in_proj_bias = block.attention_in[1].bias
    oracle.self_attn.out_proj = block.attention_out
    oracle.linear1, oracle.linear2 = block.mlp[1], block.mlp[3]
    torch.testing.assert_close(block(tokens), oracle(tokens))
    torch.testing.assert_close(block(tokens, keep=1), oracle(tokens)[:, :1])
