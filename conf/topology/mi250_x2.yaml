# Two boxes of 16 MI250 dies, on one network
# The wiring and the rates are those of liangyuRain/ForestColl. The latencies are nominal.
family: mi250_2x16
gb_s: 50 # one link of Infinity Fabric
network_gb_s: 16
