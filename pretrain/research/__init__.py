"""Research options: further objectives, losses and measurements. The training loop depends on none of them."""
