# Four NVSwitch boxes of eight A100, on two rails
# The rates are those of liangyuRain/ForestColl. The latencies are nominal.
family: rails_4x8
rails: 2
gb_s: 300
network_gb_s: 25
