"""The dense encoder-decoder of Zhu and Zabaras (2018), at the size of Wolkerstorfer (2021)."""

from torch import Tensor

from hpcuq.surrogate.layers import Layers


def dense_ed(net: Layers, image: Tensor, outputs: int) -> Tensor:
    """Dense blocks of 2, 5 and 2 layers with growth rate 2: 3,500 weights for one channel."""

    def dense(x: Tensor, layers: int) -> Tensor:
        for _ in range(layers):
            x = net.join(x, net.conv(net.norm_relu(x), 2, 3))
        return x

    def halve_channels(x: Tensor) -> Tensor:
        return net.norm_relu(net.conv(net.norm_relu(x), net.channels(x) // 2, 1))

    fine = halve_channels(dense(net.stem(image, 8, 7, 2), 2))
    coarse = halve_channels(dense(net.conv(fine, 6, 3, 2), 5))
    decoded = halve_channels(dense(net.up(coarse, 8, 3, fine.shape[2:]), 2))
    return net.up(decoded, outputs, 4, image.shape[2:])
